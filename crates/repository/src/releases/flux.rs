//! Flux's HelmReleases and Kustomizations.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    plan::{Deployed, Deployer, Plan},
    remotes::Remotes,
};
use crate::fields::{Written, is_blank, items, text};

pub fn plan(
    release: &Written,
    sources: &[Value],
    remotes: &mut Remotes,
    root: &Path,
    plan: &mut Plan,
) {
    let spec = release.part(&["spec".into()]);
    let mut resolver = Resolver {
        sources,
        remotes,
        root,
        namespace: text(&release.value["metadata"]["namespace"]),
        plan,
    };
    match release.value["kind"] == "HelmRelease" {
        true => helm_release(
            text(&release.value["metadata"]["name"]),
            &spec,
            &mut resolver,
        ),
        false => kustomization(&spec, &mut resolver),
    }
}

fn helm_release(name: &str, spec: &Written, resolver: &mut Resolver) {
    let (chart, reference) = match &spec.value["chartRef"] {
        Value::Null => (
            &spec.value["chart"]["spec"],
            &spec.value["chart"]["spec"]["sourceRef"],
        ),
        reference => (&Value::Null, reference),
    };
    let namespaces = [text(&spec.value["targetNamespace"]), resolver.namespace];
    let namespace = namespaces.into_iter().find(|it| !it.is_empty());
    let release_name = match (text(&spec.value["releaseName"]), namespaces[0]) {
        ("", "") => name.to_owned(),
        ("", target) => format!("{target}-{name}"),
        (given, _) => given.to_owned(),
    };
    for path in resolver.paths(reference, text(&chart["chart"])) {
        for field in ["valuesFrom", "postRenderers"] {
            if !is_blank(&spec.value[field]) {
                resolver
                    .plan
                    .refuse(format!("has spec.{field}, which is not applied"));
            }
        }
        let values = Some(spec.part(&["values".into()])).filter(|it| !is_blank(&it.value));
        let files = items(&chart["valuesFiles"]).iter();
        resolver.plan.deployed.push(Deployed {
            path,
            deployer: Deployer::Helm,
            release_name: Some(release_name.clone()),
            value_files: files.map(|it| text(it).to_owned()).collect(),
            values: values.into_iter().collect(),
            namespace: namespace.map(str::to_owned),
            ..Deployed::default()
        });
    }
}

fn kustomization(spec: &Written, resolver: &mut Resolver) {
    let field = |name: &str| &spec.value[name];
    let mut value = json!({
        "namespace": field("targetNamespace"),
        "commonAnnotations": field("commonMetadata")["annotations"],
    });
    for name in [
        "namePrefix",
        "nameSuffix",
        "patches",
        "images",
        "components",
    ] {
        value[name] = field(name).clone();
    }
    if let labels @ Value::Object(_) = &field("commonMetadata")["labels"] {
        value["labels"] = json!([{"pairs": labels}]);
    }
    if let Value::Object(fields) = &mut value {
        fields.retain(|_, it| !is_blank(it));
    }
    let overlay = Some(Written {
        value,
        ..spec.clone()
    })
    .filter(|it| !is_blank(&it.value));
    for path in resolver.paths(field("sourceRef"), text(field("path"))) {
        for name in ["postBuild", "patchesStrategicMerge", "patchesJson6902"] {
            if !is_blank(field(name)) {
                resolver
                    .plan
                    .refuse(format!("has spec.{name}, which is not applied"));
            }
        }
        resolver.plan.deployed.push(Deployed {
            path,
            overlay: overlay.clone(),
            ..Deployed::default()
        });
    }
}

struct Resolver<'a> {
    sources: &'a [Value],
    remotes: &'a mut Remotes,
    root: &'a Path,
    /// The release's.
    namespace: &'a str,
    plan: &'a mut Plan,
}

impl Resolver<'_> {
    /// Where a path of a source is in this repository. Each cluster may have a source of that name.
    fn paths(&mut self, reference: &Value, path: &str) -> Vec<String> {
        let (kind, name) = (text(&reference["kind"]), text(&reference["name"]));
        if kind == "ExternalArtifact" {
            return self.in_artifact(name, path);
        }
        let namespace = reference["namespace"].as_str().unwrap_or(self.namespace);
        let is_named = |it: &&Value| {
            let own = text(&it["metadata"]["namespace"]);
            let is_near = own == namespace || own.is_empty() || namespace.is_empty();
            it["kind"] == kind && it["metadata"]["name"] == name && is_near
        };
        let sources = Vec::from_iter(self.sources.iter().filter(is_named));
        // `flux bootstrap` gives this name to the repository that it manages.
        let mut is_here = sources.is_empty() && (kind, name) == ("GitRepository", "flux-system");
        if sources.is_empty() && !is_here {
            self.plan.refuse(format!(
                "names the source {kind}/{name}, which is not among the files"
            ));
        }
        for source in sources {
            let (spec, url) = (&source["spec"], text(&source["spec"]["url"]));
            let revisions =
                ["commit", "name", "semver", "tag", "branch"].map(|it| text(&spec["ref"][it]));
            let revision = revisions.into_iter().find(|it| !it.is_empty());
            match kind {
                "GitRepository" => {
                    let location = [url, revision.unwrap_or_default(), path];
                    is_here |= self.remotes.is_here(self.root, location, self.plan);
                }
                "HelmRepository" => self.plan.elsewhere(&format!("the chart {path}"), url),
                _ if url.is_empty() => self
                    .plan
                    .elsewhere("its manifests", &format!("{kind}/{name}")),
                _ => self.plan.elsewhere("its manifests", url),
            }
        }
        Vec::from_iter(is_here.then(|| path.to_owned()))
    }

    /// Follows a path through the ArtifactGenerators that copy whole folders into this artifact.
    fn in_artifact(&mut self, name: &str, path: &str) -> Vec<String> {
        let (path, mut found) = (path.trim_start_matches("./").trim_matches('/'), Vec::new());
        let obstacles = self.plan.obstacles.len();
        for generator in self
            .sources
            .iter()
            .filter(|it| it["kind"] == "ArtifactGenerator")
        {
            let artifacts = items(&generator["spec"]["artifacts"]).iter();
            for copy in artifacts
                .filter(|it| it["name"] == name)
                .flat_map(|it| items(&it["copy"]))
            {
                let copied = || {
                    let (alias, from) = text(&copy["from"]).strip_prefix('@')?.split_once('/')?;
                    let to = text(&copy["to"]).strip_prefix("@artifact/")?;
                    let rest = Path::new(path).strip_prefix(to).ok()?;
                    let mut sources = items(&generator["spec"]["sources"]).iter();
                    let source = sources
                        .find(|it| it["alias"] == alias && it["kind"] != "ExternalArtifact")?;
                    Some((
                        source,
                        format!("{}{}", from.strip_suffix("**")?, rest.display()),
                    ))
                };
                if let Some((source, path)) = copied() {
                    found.extend(self.paths(source, &path));
                }
            }
        }
        if found.is_empty() && self.plan.obstacles.len() == obstacles {
            self.plan.refuse(format!(
                "takes {path} from ExternalArtifact/{name}, which no ArtifactGenerator copies from one folder"
            ));
        }
        found
    }
}
