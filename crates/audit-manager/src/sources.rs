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
    against::{self, Against},
    cli::SourceArgs,
    cluster::{self, Api},
    files::{self, Input, Placement, Searched, unjudged::Unjudged},
    once::{NamedObject, Once, Outcome, evaluating},
    policies::{
        Document, Documents, Found, Policies, PolicySources, Purpose, Query, Role,
        unreadable_labels,
    },
    settings, trust,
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
    /// With `--against-cluster`.
    pub against: Option<Against>,
    /// With `--cluster -n`.
    pub only_namespace: Option<String>,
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
            false if args.against_cluster => (EnforcementPoint::Audit, "the files"),
            false => (EnforcementPoint::Offline, "the files"),
        };
        let mut compiler = args.policy.compiler(point);
        compiler.options.prints = prints;
        compiler.is_for_files = !args.cluster;
        let sources = &compiler.sources;
        let connect = || args.connection.client(env!("CARGO_PKG_NAME"));
        let client = (args.cluster || args.against_cluster)
            .then(connect)
            .transpose()?;
        let default_namespace = client.as_ref().map(|it| it.default_namespace().to_owned());
        let default_namespace = default_namespace.unwrap_or_default();
        // kubectl and helm would use the context's namespace. One that names none says `default`,
        // which stays a guess.
        let of_context =
            Some(&*default_namespace).filter(|it| args.against_cluster && *it != "default");
        let namespace = namespace.or(of_context);
        let options = (args.repository).options(namespace, baseline.map(Path::to_owned));
        let mut input = Input::read_repository(&args.filename, &options, sources)?;
        let unused = settings::note(&mut input.selection, args.repository.settings.as_deref());
        input.warnings.extend(unused);
        note_empty_paths(&mut input, args.cluster);
        let mut trusted = Input::read(&args.policies, &options.own_files, sources);
        note_empty_paths(&mut trusted, true);
        let (mut documents, mut api) = (Documents::default(), None);
        let (name, placement);
        let plain_objects = input.plain_objects();
        let (mut against, mut proposed) = (None, Default::default());
        if let Some(client) = client {
            let api = api.insert(Api::new(client));
            if args.policies.is_empty() {
                let (namespace, kinds) = (
                    &args.policy.gatekeeper_namespace,
                    args.policy.gatekeeper_kinds(false),
                );
                let read = cluster::read_documents(api, namespace, kinds);
                documents = read.await.context(UNREADABLE)?;
            }
            if args.against_cluster {
                against = Some(Against::discover(api.clone()).await?);
            }
        }
        let is_guarded = args.against_cluster || !args.policies.is_empty();
        if args.cluster {
            placement = Placement::new(
                &mut [],
                Some(&trusted.objects),
                Some(&default_namespace),
                sources,
                &[],
            );
            let whole = cluster::name(&args.connection)?;
            name = match &args.only_namespace {
                Some(namespace) => format!("the namespace {namespace} of {whole}"),
                None => whole,
            };
        } else {
            if plain_objects == 0 && input.gaps.is_empty() {
                let message = "the files hold no object other than policies".to_owned();
                documents.warnings.push(Warning::general(message));
            }
            let given = is_guarded.then_some(&mut trusted);
            let served = against.as_ref().map(Against::served).unwrap_or_default();
            placement = files::prepare(&mut input, given, namespace, sources, &served);
            if let Some(against) = &mut against {
                proposed = against.add_namespaces(&mut input.objects).await;
            }
            let paths = Vec::from_iter(args.filename.iter().map(|path| manifests::name_of(path)));
            name = match args.against_cluster {
                true => format!(
                    "{} against {}",
                    paths.join(", "),
                    cluster::name(&args.connection)?
                ),
                false => paths.join(", "),
            };
        }

        let queried = add_trusted_policies(args, sources, &mut input, &mut trusted, &mut documents);
        let searched = Searched {
            policies: &queried,
            trusted: is_guarded.then_some(&trusted.objects),
            audited: &input.objects,
            placement: &placement,
        };
        let live = (api.as_ref(), against.as_ref());
        answer_queries(args, sources, live, &searched, &mut documents).await?;
        if let Some(api) = &api {
            cluster::add_version(api, sources, &mut documents).await;
        }
        if args.cluster {
            warn_of_unaudited(&input, sources, &placement, &mut documents);
        }
        let mut policies = Policies::load(documents, &compiler, point);
        files::defaults::fill(&mut input.objects, &policies);
        if !args.cluster {
            // Without expansion no mutator is read, and a Pod would not be what admission makes of it.
            let has_pods = args.pod_templates && args.policy.enable_generator_resource_expansion;
            let complete = has_pods.then(|| files::defaults::for_pods(&policies));
            policies.fit_to_files(complete, proposed);
            if has_pods {
                let gaps = files::unjudged::mistyped_workloads(&input.objects, &policies);
                input.gaps.extend(gaps);
            }
            if args.against_cluster {
                against::withhold_parameters(&mut input.objects, &mut policies, &placement);
                let searched = Searched {
                    policies: &queried,
                    trusted: Some(&trusted.objects),
                    audited: &input.objects,
                    placement: &placement,
                };
                searched.answer_again(&mut policies.documents);
            }
            let warning = is_guarded.then(|| trust::own_namespaces(&input.objects, &policies));
            policies.plan.coverage.warnings.extend(warning.flatten());
        }
        if api.is_some() {
            let stand_ins = trust::stand_ins(&policies.documents, &trusted.objects);
            policies.plan.coverage.warnings.extend(stand_ins);
        }
        let audited = if args.cluster {
            &[]
        } else {
            &input.objects[..]
        };
        let unjudged = files::unjudged::find(audited, &placement, &policies, sources);
        let coverage = &mut policies.plan.coverage;
        coverage.gaps.extend(input.gaps);
        coverage.files = input.selection;
        coverage.files.append(trusted.selection);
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
            api: api.filter(|_| args.cluster),
            against,
            only_namespace: args.only_namespace.clone(),
            default_namespace,
            name,
            page_size: args.policy.audit_chunk_size,
        })
    }

    /// The cluster that is audited, or that the files are judged against.
    pub fn cluster(&self) -> Option<&Api> {
        let against = self.against.as_ref().map(|it| &it.api);
        self.api.as_ref().or(against)
    }

    /// Audits the cluster, or else the files.
    pub async fn audit(self, once: Once) -> anyhow::Result<Outcome> {
        if let Some(api) = &self.api {
            let namespace = self.only_namespace.as_deref();
            return cluster::audit(api, &self.policies, namespace, self.page_size, once).await;
        }
        let kinds = self.placement.known_kinds(&self.objects);
        let (idle, mut plan) = match &self.against {
            Some(against) => (Default::default(), against.plan(&self.policies, kinds)),
            None => (
                files::idle_rules::warnings(&kinds, &self.policies),
                self.policies.plan_for(kinds, false),
            ),
        };
        let subject = once.subject.as_ref();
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
        let mut outcome = match &self.against {
            Some(against) => {
                let audit = against.audit(plan, &self.policies, objects, self.page_size, once);
                audit.await?
            }
            None => {
                evaluating(|| files::audit(plan, objects, once, files::missing_namespace)).await?
            }
        };
        let excused = files::guesses::excused(&self.placement, &self.policies, &outcome.violations);
        outcome.summary.coverage.gaps.extend(excused);
        Ok(outcome)
    }
}

/// With `--policies`, the cluster supplies none of the sources' own documents, but still what they
/// refer to.
async fn answer_queries(
    args: &SourceArgs,
    sources: &PolicySources,
    (api, against): (Option<&Api>, Option<&Against>),
    files: &Searched<'_>,
    documents: &mut Documents,
) -> anyhow::Result<()> {
    let namespace_of = |query: &Query| {
        let kind = sources.kind_of(&query.gvk);
        let is_exception = kind.is_some_and(|it| it.purpose == Purpose::Exception);
        let of_exceptions = args.policy.kyverno_exception_namespace.as_deref();
        match (
            args.only_namespace.as_deref(),
            of_exceptions.filter(|_| is_exception),
        ) {
            (None, _) | (_, Some("*")) => "",
            (Some(own), None | Some("")) => own,
            (_, Some(other)) => other,
        }
    };
    loop {
        let mut queries = sources.unanswered(documents);
        if let Some(against) = against {
            for query in queries.extract_if(.., |it| it.label_prefix.is_some()) {
                let found = against.labels(&query, files.audited);
                documents.queried.insert(query, found);
            }
        }
        let queries = queries.into_iter();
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
        let answers = match api.filter(|_| !is_own || args.policies.is_empty()) {
            Some(api) => cluster::answer(api, &queries, namespace_of)
                .await
                .context(UNREADABLE)?,
            None => vec![Found::NOTHING; queries.len()],
        };
        for (query, mut found) in queries.into_iter().zip(answers) {
            // Without a label Pod Security is off, so a check would pass for lack of a right.
            if query.label_prefix.is_some() && std::mem::take(&mut found.is_forbidden) {
                for gap in &mut found.gaps {
                    *gap = unreadable_labels(namespace_of(&query), &gap.message);
                }
            }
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
fn add_trusted_policies(
    args: &SourceArgs,
    sources: &PolicySources,
    input: &mut Input,
    trusted: &mut Input,
    documents: &mut Documents,
) -> Vec<Document> {
    let audited = std::mem::take(&mut input.policies);
    let warnings = trust::admit(args, sources, audited, &mut trusted.policies);
    documents.warnings.extend(warnings);
    let empty = input.empty_paths.iter().chain(&trusted.empty_paths);
    let empty = empty.map(|path| format!("{} holds no document", manifests::name_of(path)));
    let warnings = empty
        .chain(args.policy.engine.warnings())
        .chain(input.warnings.drain(..));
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
