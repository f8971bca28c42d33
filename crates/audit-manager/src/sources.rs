//! Reads the files and the cluster that the command line names, and loads their policies.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use audit_core::{Gap, Reason, Warning};
use audit_report::text::count;
use flotilla_policy::gatekeeper::EnforcementPoint;

use crate::{
    cli::SourceArgs,
    cluster::{self, Api},
    files::{self, Input, Placement},
    once::{NamedObject, Once, Outcome, evaluating},
    policies::{Documents, Policies, Role, Source},
};

pub struct Sources {
    /// Their coverage has the gaps of the files too.
    pub policies: Arc<Policies>,
    /// The documents of the files.
    pub objects: Vec<NamedObject>,
    pub placement: Arc<Placement>,
    /// With `--cluster`.
    pub api: Option<Api>,
    /// The kubeconfig's.
    pub default_namespace: String,
    /// What is audited, for a report's heading.
    pub name: String,
    page_size: u32,
}

impl Sources {
    /// `namespace` is that of `-n`. With `prints`, the policies keep the lines of Rego's `print`.
    pub async fn read(
        args: &SourceArgs,
        namespace: Option<&str>,
        baseline: Option<&Path>,
        prints: bool,
    ) -> anyhow::Result<Self> {
        let mut input = Input::read(&args.filename, baseline);
        note_empty_paths(&mut input, args.cluster);
        let mut trusted = Input::read(&args.policies, baseline);
        note_empty_paths(&mut trusted, true);
        let (mut documents, mut api) = (Documents::default(), None);
        let (mut default_namespace, mut placement) = (String::new(), Placement::default());
        let (point, name, subject);
        let plain_objects = input.plain_objects();
        if args.cluster {
            let client = args.connection.client(env!("CARGO_PKG_NAME"))?;
            default_namespace = client.default_namespace().to_owned();
            let api = api.insert(Api::new(client));
            if args.policies.is_empty() {
                let sources = Source::all(args.policy.enable_generator_resource_expansion, false);
                let read = cluster::read_documents(
                    api,
                    &args.policy.gatekeeper_namespace,
                    sources.collect(),
                );
                documents = read.await.context("cannot read the cluster's policies")?;
            }
            if plain_objects > 0 {
                let ignored = count(plain_objects, "other object");
                documents.warnings.push(Warning::general(format!(
                    "with --cluster the files supply only policies; {ignored} in them went unaudited"
                )));
            }
            (point, subject) = (EnforcementPoint::Audit, "the cluster");
            name = subject.to_owned();
        } else {
            if plain_objects == 0 {
                let message = "the files hold no object other than policies".to_owned();
                documents.warnings.push(Warning::general(message));
            }
            let given = (!args.policies.is_empty()).then_some(&mut trusted);
            placement = files::prepare(&mut input, given, namespace);
            (point, subject) = (EnforcementPoint::Offline, "the files");
            name = Vec::from_iter(args.filename.iter().map(|path| manifests::name_of(path)))
                .join(", ");
        }

        add_trusted_policies(args, &mut input, trusted, &mut documents);
        let mut compiler = args.policy.compiler(point);
        compiler.options.prints = prints;
        let mut policies = Policies::load(documents, &compiler, point);
        files::defaults::fill(&mut input.objects, &policies);
        let coverage = &mut policies.plan.coverage;
        coverage.gaps.extend(input.gaps);
        if policies.constraints.is_empty() && coverage.is_complete() {
            let message =
                "there is no constraint to audit against; add policies with --policies or -f";
            let gap = Gap::new(Reason::NoConstraints, subject, message);
            coverage.gaps.push(gap);
        }
        Ok(Self {
            policies: Arc::new(policies),
            objects: input.objects,
            placement: Arc::new(placement),
            api,
            default_namespace,
            name,
            page_size: args.policy.audit_chunk_size,
        })
    }

    /// Audits the cluster, or else the files.
    pub async fn audit(self, once: Once) -> anyhow::Result<Outcome> {
        if let Some(api) = &self.api {
            return cluster::audit(api, &self.policies, self.page_size, once).await;
        }
        let (mut plan, subject) = (self.policies.plan.clone(), once.subject.as_ref());
        let (objects, coverage) = (self.objects, &mut plan.coverage);
        let subject = subject.map(|subject| &subject.name);
        let guesses = files::guesses::gaps(&self.placement, &self.policies, &objects, subject);
        coverage.gaps.extend(guesses);
        if subject.is_none() {
            (coverage.warnings).extend(files::warnings(&objects, &self.policies));
        }
        evaluating(move || files::audit(plan, objects, once, files::missing_namespace)).await
    }
}

/// A failed export or `helm template` leaves an empty file, which must not pass as clean.
fn note_empty_paths(input: &mut Input, needs_policies: bool) {
    let nothing_else = match needs_policies {
        true => input.policies.is_empty(),
        false => input.plain_objects() == 0,
    };
    let is_needed = |path: &mut PathBuf| nothing_else || path == Path::new("-");
    for path in input.empty_paths.extract_if(.., is_needed) {
        let name = manifests::name_of(&path);
        let gap = Gap::new(Reason::InputUnreadable, name, "it holds no document");
        input.gaps.push(gap);
    }
}

/// Lays the files' policies over `documents`. The files that are audited may come from a pull request,
/// so they supply no Config, and with `--policies` nothing at all.
fn add_trusted_policies(
    args: &SourceArgs,
    input: &mut Input,
    mut trusted: Input,
    documents: &mut Documents,
) {
    for (role, document) in input.policies.drain(..) {
        let is_trusted = args.policies.is_empty() && (args.cluster || role != Role::Config);
        if is_trusted {
            trusted.policies.push((role, document));
        } else if !trusted
            .policies
            .iter()
            .any(|it| it.1.value == document.value)
        {
            let problem = "it is not used, as it does not come from --policies";
            let unused = document.gap(Reason::DuplicatePolicy, problem);
            documents
                .warnings
                .push(Warning::general(unused.to_string()));
        }
    }
    let empty = input.empty_paths.iter().chain(&trusted.empty_paths);
    let empty = empty.map(|path| format!("{} holds no document", manifests::name_of(path)));
    let warnings = empty.chain(args.policy.engine.warnings());
    documents.warnings.extend(warnings.map(Warning::general));
    for (role, document) in trusted.policies.drain(..) {
        if !matches!(role, Role::Expansion | Role::Mutator)
            || args.policy.enable_generator_resource_expansion
        {
            documents.add(role, document, &args.policy.gatekeeper_namespace);
        }
    }
    let supplier = if args.policies.is_empty() {
        &*input
    } else {
        &trusted
    };
    let misfiled = supplier.misfiled_constraints(documents);
    documents.missed.extend(misfiled);
    input.gaps.append(&mut trusted.gaps);
}
