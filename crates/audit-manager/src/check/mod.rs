//! `audit-manager check`: one audit of files or of a cluster, printed.

mod json;
mod table;

use std::{
    io::{self, BufWriter, Write},
    path::Path,
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use policy_engine::{Enforcement, EnforcementPoint, ObjectRef};

use crate::{
    cli::{CheckArgs, Output},
    cluster::{self, Api, Scope},
    coverage::{Coverage, Gap, Reason, Warning},
    evaluation::{Finding, Sink},
    files::{self, Input},
    manifests::{self, Origin},
    policies::{Compiler, ConstraintId, Documents, Policies, Role},
    text::count,
};

struct Row {
    constraint: usize,
    object: ObjectRef,
    message: String,
    origin: Option<Origin>,
}

struct Report {
    policies: Arc<Policies>,
    rows: Vec<Row>,
    coverage: Coverage,
}

impl Report {
    fn violations(&self) -> impl Iterator<Item = (&Row, &ConstraintId, &Enforcement)> {
        self.rows.iter().map(|row| {
            (
                row,
                &self.policies.ids[row.constraint],
                self.policies.constraints[row.constraint].enforcement(),
            )
        })
    }

    fn exit_code(&self) -> u8 {
        if self.coverage.is_complete() {
            self.violations()
                .any(|(.., enforcement)| enforcement.denies())
                .into()
        } else {
            2
        }
    }
}

struct Collector {
    rows: Mutex<Vec<Row>>,
    /// It draws only on a terminal.
    progress: ProgressBar,
}

impl Sink for Collector {
    fn found(
        &self,
        Finding {
            constraint,
            object,
            violation,
            ..
        }: Finding<'_>,
    ) {
        self.rows.lock().push(Row {
            constraint,
            object: object.name.clone(),
            message: violation.message,
            origin: object.origin.clone(),
        });
    }

    fn finished_objects(&self, count: usize) {
        self.progress.inc(count as u64);
    }
}

pub async fn run(args: CheckArgs) -> anyhow::Result<ExitCode> {
    let mut input = Input::read(&args.filename);
    let mut input_gaps = std::mem::take(&mut input.gaps);
    // A failed export or `helm template` leaves just this, and must not pass as clean.
    let nothing_else = if args.cluster {
        input.policies.is_empty()
    } else {
        input.plain_objects() == 0
    };
    for path in input
        .empty_paths
        .extract_if(.., |path| nothing_else || path == Path::new("-"))
    {
        input_gaps.push(Gap::new(
            Reason::InputUnreadable,
            manifests::name_of(&path),
            "it holds no document",
        ));
    }
    let progress = ProgressBar::new_spinner().with_style(ProgressStyle::with_template(
        "{spinner} {human_pos} objects audited in {elapsed}",
    )?);
    progress.enable_steady_tick(Duration::from_millis(100));
    let collector = Arc::new(Collector {
        rows: Mutex::default(),
        progress,
    });
    let audited = if args.cluster {
        check_cluster(&args, input, collector.clone()).await
    } else {
        check_files(&args, input, collector.clone()).await
    };
    collector.progress.finish_and_clear();

    let (policies, mut coverage) = audited?;
    coverage.gaps.extend(input_gaps);
    if policies.constraints.is_empty() && coverage.is_complete() {
        let subject = if args.cluster {
            "the cluster"
        } else {
            "the files"
        };
        coverage.gaps.push(Gap::new(
            Reason::NoConstraints,
            subject,
            "there is no constraint to audit against; add policies with -f",
        ));
    }
    let mut rows = std::mem::take(&mut *collector.rows.lock());
    rows.sort_by(|a, b| {
        let place = |row: &Row| {
            row.origin
                .as_ref()
                .map(|origin| (origin.file.clone(), origin.line))
        };
        (a.constraint, &a.object, &a.message)
            .cmp(&(b.constraint, &b.object, &b.message))
            .then_with(|| place(a).cmp(&place(b)))
    });
    let report = Report {
        policies,
        rows,
        coverage,
    };

    let mut out = BufWriter::new(io::stdout().lock());
    let printed = match args.output {
        Output::Table => table::write(&mut out, &report),
        Output::Json => json::write(&mut out, &report),
    };
    match printed.and_then(|()| out.flush()) {
        // `check | head` is no failure of the audit.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            return Err(error).context("cannot write the report");
        }
        _ => {}
    }
    table::write_problems(&mut io::stderr().lock(), &report.coverage).ok();
    Ok(report.exit_code().into())
}

async fn check_files(
    args: &CheckArgs,
    mut input: Input,
    sink: Arc<dyn Sink>,
) -> anyhow::Result<(Arc<Policies>, Coverage)> {
    let mut documents = Documents::default();
    if input.plain_objects() == 0 {
        documents.warnings.push(Warning::general(
            "the files hold no object other than policies".to_owned(),
        ));
    }
    let policies = load(args, documents, &mut input, EnforcementPoint::Offline);
    Ok((
        policies.clone(),
        files::audit(input.objects, policies, sink).await?,
    ))
}

async fn check_cluster(
    args: &CheckArgs,
    mut input: Input,
    sink: Arc<dyn Sink>,
) -> anyhow::Result<(Arc<Policies>, Coverage)> {
    let api = Api::new(ctrl_common::client(args.kubeconfig.as_deref()).await?);
    let mut documents = cluster::read_documents(
        &api,
        &args.policy.gatekeeper_namespace,
        args.policy.enable_generator_resource_expansion,
    )
    .await
    .context("cannot read the cluster's policies")?;
    if input.plain_objects() > 0 {
        let ignored = count(input.plain_objects(), "other object");
        documents.warnings.push(Warning::general(format!(
            "with --cluster the files supply only policies; {ignored} in them went unaudited"
        )));
    }
    let policies = load(args, documents, &mut input, EnforcementPoint::Audit);
    let scope = Scope {
        page_size: args.policy.audit_chunk_size,
        synced_only: false,
    };
    Ok((
        policies.clone(),
        cluster::audit(&api, policies, scope, sink).await?,
    ))
}

/// Lays the files' policies over `documents`.
fn load(
    args: &CheckArgs,
    mut documents: Documents,
    input: &mut Input,
    point: EnforcementPoint,
) -> Arc<Policies> {
    let empty = input
        .empty_paths
        .iter()
        .map(|path| Warning::general(format!("{} holds no document", manifests::name_of(path))));
    documents.warnings.extend(empty);
    for (role, document) in input.policies.drain(..) {
        if role != Role::Expansion || args.policy.enable_generator_resource_expansion {
            documents.add(role, document, &args.policy.gatekeeper_namespace);
        }
    }
    documents.warnings.extend(
        args.policy
            .engine
            .warnings()
            .into_iter()
            .map(Warning::general),
    );
    let misfiled = input.misfiled_constraints(&documents);
    documents.missed.extend(misfiled);
    Arc::new(Policies::load(
        &documents,
        &Compiler::new(args.policy.engine.options()),
        point,
    ))
}
