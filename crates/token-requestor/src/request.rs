//! A source's annotations, parsed and authorised.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use ctrl_common::{Failure, Key};
use flotilla_text::names;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;

use crate::{
    allow::Kind,
    argocd,
    keys::{self, annotation},
    settings::Settings,
    shape::Shape,
    token::Digest,
    warning::Warning,
};

const DEFAULT_LIFETIME: Duration = Duration::from_secs(12 * 3600);
pub const SERVER_FLAG: &str = "--target-server-url, on the controller and on `status`";

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub names: Names,
    /// What the Secret asks for.
    pub wanted_lifetime: Duration,
    /// What we ask the server for.
    pub lifetime: Duration,
    /// No token may last longer than this, whoever issued it.
    pub max_lifetime: Duration,
    pub audiences: Vec<String>,
    pub labels: Vec<(String, String)>,
    pub inject_ca: bool,
    pub generate_kubeconfig: bool,
    /// What the source's annotations ask for. An existing target Secret goes by its own.
    pub shape: Shape,
    /// Stands for `--target-server-url`.
    pub server: Option<Digest>,
    /// Stands for `--allow-argocd-address`.
    pub argocd_addresses: Vec<Digest>,
    pub warnings: Vec<Warning>,
    /// Covers all that calls for a new token when it changes.
    pub hash: Digest,
}

/// The objects in the target cluster that a source names.
#[derive(Clone, Debug, PartialEq)]
pub struct Names {
    pub account: Key,
    pub target: Option<Key>,
}

pub fn invalid(field: &str, problem: impl Display) -> Failure {
    Failure::stall(field, problem).because("InvalidRequest")
}

pub fn not_allowed(field: &str, problem: String) -> Failure {
    Failure::stall(field, problem).because("NotAllowed")
}

impl Names {
    /// The user name under which the account's tokens sign in.
    pub fn subject(&self) -> String {
        let account = &self.account;
        format!(
            "system:serviceaccount:{}:{}",
            account.namespace(),
            account.name()
        )
    }

    pub fn account_of(metadata: &ObjectMeta, settings: &Settings) -> Result<Key, Failure> {
        let namespace = match &settings.target_namespace {
            Some(fixed) => fixed,
            None => checked(metadata, keys::NAMESPACE, names::is_namespace)?,
        };
        Ok(Key::new(
            namespace,
            checked(metadata, keys::NAME, names::is_name)?,
        ))
    }

    pub fn target_of(metadata: &ObjectMeta) -> Result<Option<Key>, Failure> {
        if !is_set(metadata, keys::TARGET_NAME) || !is_set(metadata, keys::TARGET_NAMESPACE) {
            return Ok(None);
        }
        let namespace = checked(metadata, keys::TARGET_NAMESPACE, names::is_namespace)?;
        Ok(Some(Key::new(
            namespace,
            checked(metadata, keys::TARGET_NAME, names::is_name)?,
        )))
    }

    /// The only way to the names that we act on: valid, effective and allowed.
    pub fn authorised(
        source: &Key,
        metadata: &ObjectMeta,
        settings: &Settings,
    ) -> Result<Self, Failure> {
        let account = Self::account_of(metadata, settings)?;
        let is_itself = |target: &Key| target == source && settings.target_kubeconfig().is_none();
        let target = Self::target_of(metadata)?.filter(|target| !is_itself(target));
        let from = source.namespace();
        if !settings.allows(from, Kind::Account, &account) {
            return Err(not_allowed(
                keys::NAME,
                format!("no --allow rule lets namespace {from} name the ServiceAccount {account}"),
            ));
        }
        if let Some(target) = &target
            && !settings.allows(from, Kind::TargetSecret, target)
        {
            return Err(not_allowed(
                keys::TARGET_NAME,
                format!("no --allow-target rule lets namespace {from} name the Secret {target}"),
            ));
        }
        Ok(Self { account, target })
    }
}

impl Request {
    pub fn parse(
        source: &Key,
        metadata: &ObjectMeta,
        settings: &Settings,
    ) -> Result<Self, Failure> {
        let names = Names::authorised(source, metadata, settings)?;
        let wanted_lifetime = annotation(metadata, keys::DURATION)
            .map_or(Ok(DEFAULT_LIFETIME), lifetime)
            .map_err(|problem| invalid(keys::DURATION, problem))?;
        let lifetime = wanted_lifetime.min(settings.max_token_duration);
        let audiences = audiences(metadata, settings)?;
        let generate_kubeconfig = keys::is_on(metadata, keys::GENERATE_KUBECONFIG);
        let shape =
            Shape::read(metadata).map_err(|problem| invalid(keys::KUBECONFIG_KEY, problem))?;
        // A target Secret may have to be created, and then nothing else tells its server.
        let needs_server = (generate_kubeconfig.then_some(keys::GENERATE_KUBECONFIG)).or(names
            .target
            .as_ref()
            .and(shape.annotation())
            .map(|it| it.0));
        let server = settings.target_server_url.as_deref();
        if let (Some(field), None) = (needs_server, server) {
            return Err(invalid(field, format_args!("it needs {SERVER_FLAG}")));
        }
        // Stored on every source: any change to this encoding replaces every token.
        let hashed = (
            names.account.to_string(),
            lifetime.as_secs(),
            &audiences,
            names.target.as_ref().map(Key::to_string),
        );
        Ok(Self {
            hash: Digest::of(serde_json::json!(hashed).to_string()),
            labels: labels(metadata)?,
            inject_ca: keys::is_on(metadata, keys::INJECT_CA),
            warnings: Warning::find(metadata),
            names,
            wanted_lifetime,
            lifetime,
            max_lifetime: settings.max_token_duration,
            audiences,
            generate_kubeconfig,
            shape,
            server: server.map(argocd::server_digest),
            argocd_addresses: (settings.argocd_addresses.iter())
                .map(|url| argocd::server_digest(url))
                .collect(),
        })
    }
}

/// Refuses a request that a member of an Argo CD project may have written, with no right in
/// Kubernetes. Argo CD stores a member's labels and annotations, and always adds the key `project`.
pub fn check_author(source: &Secret, settings: &Settings) -> Result<(), Failure> {
    let project = (source.data.as_ref()).and_then(|data| data.get(keys::ARGOCD_PROJECT));
    let project = project.map_or(&[][..], |project| &project.0);
    let mut allowed = settings.argocd_projects.iter();
    if !keys::is_argocd_cluster(&source.metadata)
        || project.is_empty()
        || allowed.any(|allowed| allowed.as_bytes() == project)
    {
        return Ok(());
    }
    Err(not_allowed(
        "data.project",
        "the members of this Argo CD project can write this request, and no --allow-argocd-project names it".into(),
    ))
}

/// A duration that the API server takes for a token, in whole seconds.
pub fn lifetime(text: &str) -> Result<Duration, String> {
    match go_compat::duration::parse(text)
        .map_err(|error| error.to_string())?
        .as_secs()
    {
        ..600 => Err("a token must last at least 10m".to_owned()),
        seconds if seconds > 1 << 32 => Err("a token may last at most 2^32 seconds".to_owned()),
        seconds => Ok(Duration::from_secs(seconds)),
    }
}

pub fn is_set(metadata: &ObjectMeta, key: &str) -> bool {
    annotation(metadata, key).is_some_and(|value| !value.is_empty())
}

fn checked<'a>(
    metadata: &'a ObjectMeta,
    key: &'static str,
    is_valid: fn(&str) -> bool,
) -> Result<&'a str, Failure> {
    match annotation(metadata, key).unwrap_or_default() {
        "" => Err(invalid(key, "is missing or empty")),
        name if is_valid(name) => Ok(name),
        _ => Err(invalid(key, "is not a valid DNS name")),
    }
}

fn audiences(metadata: &ObjectMeta, settings: &Settings) -> Result<Vec<String>, Failure> {
    let listed = annotation(metadata, keys::AUDIENCES)
        .unwrap_or_default()
        .split(',')
        .map(str::trim);
    let mut audiences: Vec<_> = listed
        .filter(|audience| !audience.is_empty())
        .map(str::to_owned)
        .collect();
    let is_allowed = |audience: &String| {
        settings.audiences.contains(audience)
            || settings
                .allowed_audiences
                .iter()
                .any(|pattern| pattern.matches(audience))
    };
    if let Some(refused) = audiences.iter().find(|audience| !is_allowed(audience)) {
        return Err(not_allowed(
            keys::AUDIENCES,
            format!("no --allow-audience permits {}", quoted(refused)),
        ));
    }
    if audiences.is_empty() {
        audiences.clone_from(&settings.audiences);
    }
    audiences.sort_unstable();
    audiences.dedup();
    Ok(audiences)
}

fn labels(metadata: &ObjectMeta) -> Result<Vec<(String, String)>, Failure> {
    let Some(text) = annotation(metadata, keys::LABELS).filter(|text| !text.is_empty()) else {
        return Ok(Vec::new());
    };
    // Go writes an empty map as `null`.
    let labels: Option<BTreeMap<String, String>> = serde_json::from_str(text).map_err(|error| {
        invalid(
            keys::LABELS,
            format!(
                "is not a JSON object of strings (column {})",
                error.column()
            ),
        )
    })?;
    let labels = Vec::from_iter(labels.unwrap_or_default());
    match labels
        .iter()
        .find(|(key, value)| !names::is_label_key(key) || !names::is_label_value(value))
    {
        Some((key, _)) => Err(invalid(
            keys::LABELS,
            format!("{} or its value is not valid in a label", quoted(key)),
        )),
        None => Ok(labels),
    }
}

fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(100)])
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::{keys::*, settings::tests::settings};

    /// The request of the Secret `team/source` for `apps/robot`, with further annotations.
    /// Everything is allowed, unless `flags` have a rule.
    pub fn parse(flags: &str, annotations: &[(&str, &str)]) -> Result<Request, Failure> {
        let flags = match flags.contains("--allow=") {
            true => flags.to_owned(),
            false => format!("{flags} --allow=*=*/* --allow-target=*=*/*"),
        };
        let all = [(NAME, "robot"), (NAMESPACE, "apps")]
            .into_iter()
            .chain(annotations.iter().copied());
        let metadata = ObjectMeta {
            annotations: Some(
                all.map(|(key, value)| (key.to_owned(), value.to_owned()))
                    .collect(),
            ),
            ..ObjectMeta::default()
        };
        Request::parse(&Key::new("team", "source"), &metadata, &settings(&flags))
    }

    #[test]
    fn what_cannot_work_stalls_and_names_its_annotation() {
        let cases = [
            (NAME, ""),
            (NAME, "../../secrets/x"),
            (NAMESPACE, ""),
            (NAMESPACE, "a.b"),
            (DURATION, ""),
            (DURATION, "1d"),
            (DURATION, "-1h"),
            (DURATION, "9m59.9s"),
            (DURATION, "4294967297s"),
            (LABELS, "a=b"),
            (LABELS, r#"{"a":1}"#),
            (LABELS, r#"{"a b":"c"}"#),
            (LABELS, r#"{"a":"b c"}"#),
            (AUDIENCES, "vault"),
            (GENERATE_KUBECONFIG, "true"),
            (KUBECONFIG_KEY, "a/b"),
            (KUBECONFIG_KEY, "..data"),
            (KUBECONFIG_KEY, "token"),
            (TARGET_NAME, "UPPER"),
        ];
        for (key, value) in cases {
            let outcome = parse("", &[(TARGET_NAMESPACE, "apps"), (key, value)]);
            assert!(
                matches!(&outcome, Err(failure) if failure.to_string().starts_with(&format!("{key}: "))),
                "{key}={value}: {outcome:?}"
            );
        }
    }

    #[test]
    fn a_cluster_of_an_argo_cd_project_is_a_request_only_if_a_flag_names_the_project() {
        for (kind, project, flags, is_allowed) in [
            ("cluster", "team", "", false),
            ("cluster", "team", "--allow-argocd-project=teams", false),
            ("cluster", "team", "--allow-argocd-project=team", true),
            ("cluster", "", "", true),
            ("", "team", "", true),
        ] {
            let mut secret = Secret::default();
            secret.metadata.labels = Some([(ARGOCD_TYPE.into(), kind.into())].into());
            let project = k8s_openapi::ByteString(project.into());
            secret.data = Some([(ARGOCD_PROJECT.into(), project)].into());
            let outcome = check_author(&secret, &settings(flags));
            assert_eq!(outcome.is_ok(), is_allowed, "{secret:?} {flags}");
        }
    }

    #[test]
    fn lifetimes_are_whole_seconds_under_the_cap() {
        assert_eq!(parse("", &[]).unwrap().lifetime.as_secs(), 43_200);
        for (flags, text, seconds) in [
            ("", "10m0.9s", 600),
            ("", "2160h", 90 * 86_400),
            ("", "1000000h", 90 * 86_400),
            ("--max-token-duration=4294967296s", "4294967296s", 1 << 32),
            ("--max-token-duration=1h", "720h", 3600),
        ] {
            assert_eq!(
                parse(flags, &[(DURATION, text)]).unwrap().lifetime,
                Duration::from_secs(seconds)
            );
        }
    }

    #[test]
    fn rules_see_the_effective_names() {
        let fixed = "--target-namespace=seed";
        let target = [
            (NAMESPACE, ""),
            (TARGET_NAME, "t"),
            (TARGET_NAMESPACE, "other"),
        ];
        let names = parse(fixed, &target).unwrap().names;
        assert_eq!(
            names,
            Names {
                account: Key::new("seed", "robot"),
                target: Some(Key::new("other", "t"))
            }
        );
        assert!(parse(&format!("{fixed} --allow=team=apps/*"), &[]).is_err());
        assert!(parse(&format!("{fixed} --allow=team=seed/*"), &[]).is_ok());
        assert!(parse(&format!("{fixed} --allow=team=seed/*"), &target).is_err());
    }

    #[test]
    fn the_same_name_is_the_source_itself_only_in_the_same_cluster() {
        let same = [(TARGET_NAME, "source"), (TARGET_NAMESPACE, "team")];
        assert_eq!(parse("", &same).unwrap().names.target, None);
        assert!(
            parse("--target-kubeconfig=other", &same)
                .unwrap()
                .names
                .target
                .is_some()
        );
    }

    #[test]
    fn the_hash_changes_only_with_what_needs_a_new_token() {
        let hash = |annotations: &[_]| {
            parse("--audience=b --audience=a --allow-audience=v*", annotations)
                .unwrap()
                .hash
        };
        for same in [
            (DURATION, "720m"),
            (LABELS, r#"{"a":"b"}"#),
            (LABELS, "null"),
            (AUDIENCES, " a,b,,a"),
            (TARGET_NAME, "t"),
        ] {
            assert_eq!(hash(&[same]), hash(&[]), "{same:?}");
        }
        for other in [
            (NAME, "x"),
            (NAMESPACE, "x"),
            (DURATION, "1h"),
            (AUDIENCES, "vault"),
            (TARGET_NAME, "t"),
        ] {
            assert_ne!(
                hash(&[(TARGET_NAMESPACE, "apps"), other]),
                hash(&[]),
                "{other:?}"
            );
        }
        // The start of `sha256sum` of this text: ["apps/robot",43200,["a","b"],null]
        assert_eq!(hash(&[]).to_string(), "2bac7037aed15cd80bdbb59774a11915");
    }
}
