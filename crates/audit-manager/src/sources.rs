//! Reads the files and the cluster that the command line names, and loads their policies.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use audit_core::{Gap, Reason, Warning};
use audit_report::text::count;
use policy_engine::gatekeeper::EnforcementPoint;

use crate::{
    cli::{PolicyArgs, SourceArgs},
    cluster::{self, Api},
    files::{self, Input},
    once::{NamedObject, Once, Outcome, evaluating},
    policies::{Documents, Policies, Role, Source},
};

pub struct Sources {
    /// Their coverage has the gaps of the files too.
    pub policies: Arc<Policies>,
    /// The documents of the files.
    pub objects: Vec<NamedObject>,
    /// With `--cluster`.
    pub api: Option<Api>,
    /// The kubeconfig's.
    pub default_namespace: String,
    /// What is audited, for a report's heading.
    pub name: String,
    page_size: u32,
}

impl Sources {
    /// With `prints`, the policies keep the lines of Rego's `print`.
    pub async fn read(
        args: &SourceArgs,
        baseline: Option<&Path>,
        prints: bool,
    ) -> anyhow::Result<Self> {
        let mut input = Input::read(&args.filename, baseline);
        note_empty_paths(&mut input, args.cluster);
        let (mut documents, mut api) = (Documents::default(), None);
        let mut default_namespace = String::new();
        let (point, name, subject);
        if args.cluster {
            let client = args.connection.client()?;
            default_namespace = client.default_namespace().to_owned();
            let api = api.insert(Api::new(client));
            let sources = Source::all(args.policy.enable_generator_resource_expansion, false);
            let read =
                cluster::read_documents(api, &args.policy.gatekeeper_namespace, sources.collect());
            documents = read.await.context("cannot read the cluster's policies")?;
            if input.plain_objects() > 0 {
                let ignored = count(input.plain_objects(), "other object");
                documents.warnings.push(Warning::general(format!(
                    "with --cluster the files supply only policies; {ignored} in them went unaudited"
                )));
            }
            (point, subject) = (EnforcementPoint::Audit, "the cluster");
            name = subject.to_owned();
        } else {
            if input.plain_objects() == 0 {
                let message = "the files hold no object other than policies".to_owned();
                documents.warnings.push(Warning::general(message));
            }
            (point, subject) = (EnforcementPoint::Offline, "the files");
            name = Vec::from_iter(args.filename.iter().map(|path| manifests::name_of(path)))
                .join(", ");
        }

        let mut policies = load(&args.policy, documents, &mut input, point, prints);
        let coverage = &mut policies.plan.coverage;
        coverage.gaps.extend(input.gaps);
        if policies.constraints.is_empty() && coverage.is_complete() {
            let message = "there is no constraint to audit against; add policies with -f";
            let gap = Gap::new(Reason::NoConstraints, subject, message);
            coverage.gaps.push(gap);
        }
        Ok(Self {
            policies: Arc::new(policies),
            objects: input.objects,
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
        let mut plan = self.policies.plan.clone();
        if once.subject.is_none() {
            let warnings = files::near_miss_warnings(&self.objects, &self.policies);
            plan.coverage.warnings.extend(warnings);
        }
        evaluating(move || files::audit(plan, self.objects, once)).await
    }
}

/// A failed export or `helm template` leaves an empty file, which must not pass as clean.
fn note_empty_paths(input: &mut Input, cluster: bool) {
    let nothing_else = match cluster {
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

/// Lays the files' policies over `documents`.
fn load(
    args: &PolicyArgs,
    mut documents: Documents,
    input: &mut Input,
    point: EnforcementPoint,
    prints: bool,
) -> Policies {
    for path in &input.empty_paths {
        let message = format!("{} holds no document", manifests::name_of(path));
        documents.warnings.push(Warning::general(message));
    }
    for (role, document) in input.policies.drain(..) {
        if !matches!(role, Role::Expansion | Role::Mutator)
            || args.enable_generator_resource_expansion
        {
            documents.add(role, document, &args.gatekeeper_namespace);
        }
    }
    documents
        .warnings
        .extend(args.engine.warnings().into_iter().map(Warning::general));
    let misfiled = input.misfiled_constraints(&documents);
    documents.missed.extend(misfiled);
    let mut compiler = args.compiler(point);
    compiler.options.prints = prints;
    Policies::load(documents, &compiler, point)
}
