//! Reads the files and the cluster that the command line names, and loads their policies.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use audit_core::{Gap, Reason, Warning};
use audit_report::text::count;
use flotilla_policy::{Gvk, gatekeeper::EnforcementPoint};

use crate::{
    cli::SourceArgs,
    cluster::{self, Api},
    files::{self, Input, Placement, Searched, unjudged::Unjudged},
    once::{NamedObject, Once, Outcome, evaluating},
    policies::{Document, Documents, Found, Policies, PolicySources, Purpose, Role},
};

const UNREADABLE: &str = "cannot read the cluster's policies";

pub struct Sources {
    /// Their coverage has the gaps of the files too.
    pub policies: Arc<Policies>,
    /// The documents of the files.
    pub objects: Vec<NamedObject>,
    pub placement: Arc<Placement>,
    /// Empty with `--cluster`.
    pub unjudged: Vec<Unjudged>,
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
        let (point, subject) = match args.cluster {
            true => (EnforcementPoint::Audit, "the cluster"),
            false => (EnforcementPoint::Offline, "the files"),
        };
        let mut compiler = args.policy.compiler(point);
        compiler.options.prints = prints;
        let sources = &compiler.sources;
        let mut input = Input::read(&args.filename, baseline, sources);
        note_empty_paths(&mut input, args.cluster);
        let mut trusted = Input::read(&args.policies, baseline, sources);
        note_empty_paths(&mut trusted, true);
        let (mut documents, mut api) = (Documents::default(), None);
        let mut default_namespace = String::new();
        let (name, placement);
        let plain_objects = input.plain_objects();
        if args.cluster {
            let client = args.connection.client(env!("CARGO_PKG_NAME"))?;
            default_namespace = client.default_namespace().to_owned();
            let api = api.insert(Api::new(client));
            if args.policies.is_empty() {
                let (namespace, kinds) = (
                    &args.policy.gatekeeper_namespace,
                    args.policy.gatekeeper_kinds(false),
                );
                let read = cluster::read_documents(api, namespace, kinds);
                documents = read.await.context(UNREADABLE)?;
            }
            placement = Placement::new(
                &mut [],
                Some(&trusted.objects),
                Some(&default_namespace),
                sources,
            );
            name = cluster::name(&args.connection)?;
        } else {
            if plain_objects == 0 {
                let message = "the files hold no object other than policies".to_owned();
                documents.warnings.push(Warning::general(message));
            }
            let given = (!args.policies.is_empty()).then_some(&mut trusted);
            placement = files::prepare(&mut input, given, namespace, sources);
            name = Vec::from_iter(args.filename.iter().map(|path| manifests::name_of(path)))
                .join(", ");
        }

        let queried = add_trusted_policies(args, sources, &mut input, &mut trusted, &mut documents);
        let searched = Searched {
            policies: &queried,
            trusted: (!args.policies.is_empty()).then_some(&trusted.objects),
            audited: &input.objects,
            placement: &placement,
        };
        answer_queries(sources, api.as_ref(), &searched, &mut documents).await?;
        if let Some(api) = &api {
            cluster::add_version(api, sources, &mut documents).await;
            warn_of_unaudited(&input, sources, &placement, &mut documents);
        }
        let mut policies = Policies::load(documents, &compiler, point);
        files::defaults::fill(&mut input.objects, &policies);
        let audited = if args.cluster {
            &[]
        } else {
            &input.objects[..]
        };
        let unjudged = files::unjudged::find(audited, &placement, &policies, sources);
        let coverage = &mut policies.plan.coverage;
        coverage.gaps.extend(input.gaps);
        if policies.loaded.is_empty() && coverage.is_complete() {
            let message = "there is no constraint to audit against; add policies with --policies or -f, or use --pod-security";
            let gap = Gap::new(Reason::NoConstraints, subject, message);
            coverage.gaps.push(gap);
        }
        Ok(Self {
            policies: Arc::new(policies),
            objects: input.objects,
            placement: Arc::new(placement),
            unjudged,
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
        let kinds = self.placement.known_kinds(&self.objects);
        let idle = files::idle_rules::warnings(&kinds, &self.policies);
        let (mut plan, subject) = (self.policies.plan_for(kinds, false), once.subject.as_ref());
        let (objects, coverage) = (self.objects, &mut plan.coverage);
        let subject = subject.map(|subject| &subject.name);
        let guesses = files::guesses::gaps(&self.placement, &self.policies, &objects, subject);
        coverage.gaps.extend(guesses);
        let unjudged = self.unjudged.into_iter();
        let unjudged = unjudged.filter(|it| subject.is_none_or(|name| *name == it.name));
        coverage.gaps.extend(unjudged.filter_map(|it| it.gap));
        if subject.is_none() {
            coverage.warnings.extend(idle);
            (coverage.warnings).extend(files::warnings(&objects, &self.policies));
            (coverage.warnings).extend(files::unlabelled::warning(&objects, &self.policies));
        }
        let audit = move || files::audit(plan, objects, once, files::missing_namespace);
        let mut outcome = evaluating(audit).await?;
        let excused = files::guesses::excused(&self.placement, &self.policies, &outcome.violations);
        outcome.summary.coverage.gaps.extend(excused);
        Ok(outcome)
    }
}

/// With `--policies`, the cluster supplies none of the sources' own documents, but still what they
/// refer to.
async fn answer_queries(
    sources: &PolicySources,
    api: Option<&Api>,
    files: &Searched<'_>,
    documents: &mut Documents,
) -> anyhow::Result<()> {
    loop {
        let queries = sources.unanswered(documents).into_iter();
        let (own, references): (Vec<_>, Vec<_>) =
            queries.partition(|it| it.gvk.version.is_empty() && sources.kind_of(&it.gvk).is_some());
        let (is_own, queries) = if own.is_empty() {
            (false, references)
        } else {
            (true, own)
        };
        if queries.is_empty() {
            return Ok(());
        }
        let answers = match api.filter(|_| !is_own || files.trusted.is_none()) {
            Some(api) => cluster::answer(api, &queries).await.context(UNREADABLE)?,
            None => vec![Found::NOTHING; queries.len()],
        };
        for (query, mut found) in queries.into_iter().zip(answers) {
            if api.is_none() || query.label_prefix.is_none() {
                files.answer(&query, is_own, &mut found);
            }
            documents.queried.insert(query, found);
        }
    }
}

/// Beside `--cluster`, files supply only policies and what those refer to.
fn warn_of_unaudited(
    input: &Input,
    sources: &PolicySources,
    placement: &Placement,
    documents: &mut Documents,
) {
    let is_used = |object: &&NamedObject| {
        let gvk = &object.name.gvk;
        let queried = documents
            .queried
            .iter()
            .filter(|(query, _)| placement.is_asked_for(query, gvk));
        let mut found = queried.flat_map(|(_, found)| found.documents.values());
        Role::of(gvk).is_some()
            || sources.kind_of(gvk).is_some()
            || found.any(|it| it.origin == object.raw.origin)
    };
    let unused = input.objects.iter().filter(|it| !is_used(it)).count();
    if unused > 0 {
        let ignored = count(unused, "other object");
        documents.warnings.push(Warning::general(format!(
            "with --cluster the files supply only policies; {ignored} in them went unaudited"
        )));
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

/// Lays Gatekeeper's documents in the files over `documents`, and returns those of other sources.
/// The files of `-f` may come from a pull request. So they never supply an exception, supply a
/// Config only beside `--cluster`, and with `--policies` supply nothing at all.
fn add_trusted_policies(
    args: &SourceArgs,
    sources: &PolicySources,
    input: &mut Input,
    trusted: &mut Input,
    documents: &mut Documents,
) -> Vec<Document> {
    for (role, document) in input.policies.drain(..) {
        let kind = sources.kind_of(&Gvk::of(&document.value));
        let can_excuse = kind.is_some_and(|it| it.purpose == Purpose::Exception)
            || (role == Role::Config && !args.cluster);
        let is_trusted = args.policies.is_empty() && !can_excuse;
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
    let mut queried = Vec::new();
    for (role, document) in trusted.policies.drain(..) {
        if role == Role::Queried {
            queried.push(document);
        } else if args.policy.reads(role) {
            documents.add(role, document, &args.policy.gatekeeper_namespace);
        }
    }
    let supplier = if args.policies.is_empty() {
        &*input
    } else {
        &*trusted
    };
    let misfiled = supplier.misfiled_constraints(documents);
    let mistyped = supplier.mistyped_policies(sources);
    documents.missed.extend(misfiled);
    input.gaps.extend(mistyped);
    input.gaps.append(&mut trusted.gaps);
    queried
}
