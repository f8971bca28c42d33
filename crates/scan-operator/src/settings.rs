//! What is fixed at start-up: the operator's flags, and upstream's environment variables.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use go_compat::duration;
use k8s_openapi::api::core::v1::SeccompProfile;

use crate::{
    job::guard::Overrides,
    s3::{self, Auth, Endpoint, Template},
};

#[derive(Clone, Debug, clap::Args)]
pub struct Flags {
    /// Serve only this namespace; repeat it for several [default: all]
    #[arg(long, value_name = "NAMESPACE", value_delimiter = ',')]
    pub watch_namespace: Vec<String>,

    /// The ConfigMap with queue limits and pod defaults, in the operator's namespace
    #[arg(long, value_name = "NAME", default_value = "scan-operator")]
    pub config_map: String,

    /// What a Scan may add to its pod
    #[arg(long, value_name = "LEVEL", default_value = "safe")]
    pub scan_overrides: Overrides,

    /// Give scan pods what the restricted Pod Security level asks, where their type leaves it open
    #[arg(long)]
    pub harden_scanners: bool,

    /// Delay each ScheduledScan by an offset of its own, below this
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::parse)]
    pub schedule_spread: Duration,

    /// How long a Scan waits for a missing scan type, parser or hook
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    pub definition_timeout: Duration,

    /// How long a Scan waits for a container that cannot start, or a Job that is forbidden
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    pub start_timeout: Duration,

    /// How long a Job that is not suspended may have no running pod
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = duration::parse)]
    pub pending_timeout: Duration,

    /// How long a scan Job may take, unless its type says otherwise; 0 is for ever
    #[arg(long, value_name = "DURATION", default_value = "48h", value_parser = duration::parse)]
    pub scan_deadline: Duration,

    /// How long a parser's Job may take, unless its definition says otherwise; 0 is for ever
    #[arg(long, value_name = "DURATION", default_value = "4h", value_parser = duration::parse)]
    pub parser_deadline: Duration,

    /// How long a hook's Job may take, unless the hook says otherwise; 0 is for ever
    #[arg(long, value_name = "DURATION", default_value = "4h", value_parser = duration::parse)]
    pub hook_deadline: Duration,

    /// How many Scans are worked on at once
    #[arg(long, value_name = "COUNT", default_value = "8")]
    pub workers: std::num::NonZeroUsize,

    #[command(flatten)]
    pub reports: crate::reports::Flags,

    /// Accepted for upstream's manifests, and ignored
    #[arg(long = "zap-devel", hide = true)]
    _zap_devel: bool,

    /// Accepted for upstream's manifests, and ignored
    #[arg(
        long = "zap-stacktrace-level",
        alias = "zap-time-encoding",
        hide = true
    )]
    _zap_format: Option<String>,
}

impl Flags {
    /// The namespaces to serve. `None` is all of them.
    pub fn namespaces(&self) -> Vec<Option<&str>> {
        let named = BTreeSet::from_iter(self.watch_namespace.iter().map(|it| Some(it.as_str())));
        if named.is_empty() {
            vec![None]
        } else {
            Vec::from_iter(named)
        }
    }
}

pub struct Settings {
    pub flags: Flags,
    pub store: s3::Settings,
    pub scan_url_life: Duration,
    pub parser_url_life: Duration,
    pub hook_url_life: Duration,
    pub lurker_image: String,
    pub lurker_pull_policy: String,
    pub lurker_seccomp: SeccompProfile,
    pub custom_ca: Option<CustomCa>,
    pub istio_injection: bool,
}

pub struct CustomCa {
    pub config_map: String,
    pub key: String,
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Settings {
    /// An error names the variable. An empty variable counts as unset.
    pub fn read(flags: Flags, variables: Variables) -> Result<Self> {
        let get = &|name: &str| variables(name).filter(|value| !value.is_empty());
        let life = |name: &str| {
            let life =
                get(name).map_or(Ok(Duration::from_secs(3600)), |text| duration::parse(&text));
            let life = life.context(name.to_owned())?;
            let allowed = Duration::from_secs(1)..=s3::LONGEST_LIFE;
            ensure!(
                allowed.contains(&life),
                "{name}: must be between 1s and 168h"
            );
            Ok(life)
        };
        let lurker_pull_policy = get("LURKER_PULL_POLICY").unwrap_or("Always".into());
        ensure!(
            ["Always", "IfNotPresent", "Never"].contains(&lurker_pull_policy.as_str()),
            "LURKER_PULL_POLICY: expected Always, IfNotPresent or Never"
        );
        Ok(Self {
            flags,
            store: store_settings(get)?,
            scan_url_life: life("URL_EXPIRATION_SCAN")?,
            parser_url_life: life("URL_EXPIRATION_PARSER")?,
            hook_url_life: life("URL_EXPIRATION_HOOK")?,
            // A name without a registry would be pulled from whoever owns it on Docker Hub.
            lurker_image: get("LURKER_IMAGE")
                .unwrap_or(concat!("localhost/flotilla/lurker:", env!("CARGO_PKG_VERSION")).into()),
            lurker_pull_policy,
            lurker_seccomp: seccomp(get)?,
            custom_ca: custom_ca(get)?,
            istio_injection: get("ALLOW_ISTIO_SIDECAR_INJECTION_IN_JOBS").as_deref()
                == Some("true"),
        })
    }
}

fn store_settings(get: Variables) -> Result<s3::Settings> {
    let required = |name: &str| get(name).ok_or_else(|| anyhow!("{name} is not set"));
    let host = required("S3_ENDPOINT")?;
    let port = get("S3_PORT").map(|port| port.parse::<u16>()).transpose();
    let port = port.context("S3_PORT: expected a port number")?;
    let tls = get("S3_USE_SSL").as_deref() != Some("false");
    let role = get("S3_AUTH_TYPE")
        .is_some_and(|kind| ["aws-iam", "aws-irsa"].contains(&kind.to_lowercase().as_str()));
    let auth = if role {
        let names = ["S3_AWS_STS_ENDPOINT", "S3_AWS_IRSA_STS_ENDPOINT"];
        ctrl_common::endpoints::check(&names, get)?;
        ctrl_common::endpoints::check(&["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS"], get)?;
        Auth::Role {
            sts_endpoint: names.into_iter().find_map(get),
        }
    } else if let Some((id, secret)) = get("MINIO_ROOT_USER").zip(get("MINIO_ROOT_PASSWORD")) {
        Auth::Keys { id, secret }
    } else {
        Auth::Keys {
            id: required("MINIO_ACCESS_KEY")?,
            secret: required("MINIO_SECRET_KEY")?,
        }
    };
    let template = get("S3_URL_TEMPLATE");
    Ok(s3::Settings {
        endpoint: Endpoint::new(&host, port, tls).context("S3_ENDPOINT")?,
        bucket: required("S3_BUCKET")?,
        auth,
        template: Template::parse(template.as_deref().unwrap_or(Template::DEFAULT))
            .context("S3_URL_TEMPLATE")?,
    })
}

fn seccomp(get: Variables) -> Result<SeccompProfile> {
    let type_ = get("LURKER_SECCOMP_PROFILE").unwrap_or("RuntimeDefault".into());
    let localhost_profile = match type_.as_str() {
        "RuntimeDefault" | "Unconfined" => None,
        "Localhost" => Some(get("LURKER_SECCOMP_LOCALHOST_PROFILE").context(
            "LURKER_SECCOMP_PROFILE: Localhost needs a path in LURKER_SECCOMP_LOCALHOST_PROFILE",
        )?),
        _ => bail!("LURKER_SECCOMP_PROFILE: expected RuntimeDefault, Unconfined or Localhost"),
    };
    Ok(SeccompProfile {
        type_,
        localhost_profile,
    })
}

fn custom_ca(get: Variables) -> Result<Option<CustomCa>> {
    let Some(config_map) = get("CUSTOM_CA_CERTIFICATE_EXISTING_CERTIFICATE") else {
        return Ok(None);
    };
    let key = get("CUSTOM_CA_CERTIFICATE_NAME").filter(|key| !key.contains('/'));
    let key =
        key.context("CUSTOM_CA_CERTIFICATE_NAME: expected the certificate's key in the ConfigMap")?;
    Ok(Some(CustomCa { config_map, key }))
}

#[cfg(test)]
pub mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Cli {
        #[command(flatten)]
        flags: Flags,
    }

    /// The settings of a minimal installation, with `changes` to its environment.
    pub fn settings(changes: &[(&str, &str)]) -> Result<Settings> {
        let base = [
            ("S3_ENDPOINT", "store.test"),
            ("S3_BUCKET", "results"),
            ("MINIO_ACCESS_KEY", "id"),
            ("MINIO_SECRET_KEY", "secret"),
        ];
        Settings::read(Cli::parse_from(["test"]).flags, &|name| {
            let found = changes.iter().chain(&base).find(|(key, _)| *key == name);
            found.map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn a_bad_variable_is_refused_by_name() {
        for (name, value) in [
            ("S3_ENDPOINT", ""),
            ("S3_ENDPOINT", "https://store.test"),
            ("S3_PORT", "ninety"),
            ("S3_BUCKET", ""),
            ("MINIO_SECRET_KEY", ""),
            ("S3_URL_TEMPLATE", "{{ .Scan.UID | upper }}/{{ .Filename }}"),
            ("URL_EXPIRATION_SCAN", "1d"),
            ("URL_EXPIRATION_PARSER", "169h"),
            ("URL_EXPIRATION_HOOK", "0s"),
            ("LURKER_PULL_POLICY", "Sometimes"),
            ("LURKER_SECCOMP_PROFILE", "Localhost"),
            ("LURKER_SECCOMP_PROFILE", "Strict"),
        ] {
            let error = settings(&[(name, value)]).err().expect(name).to_string();
            assert!(error.starts_with(name), "{name}={value}: {error}");
        }
        let error = settings(&[("CUSTOM_CA_CERTIFICATE_EXISTING_CERTIFICATE", "ca")]).err();
        assert!(
            error
                .unwrap()
                .to_string()
                .starts_with("CUSTOM_CA_CERTIFICATE_NAME")
        );
    }

    #[test]
    fn a_roles_endpoint_without_a_scheme_is_refused_by_name() {
        for name in [
            "S3_AWS_STS_ENDPOINT",
            "S3_AWS_IRSA_STS_ENDPOINT",
            "AWS_ENDPOINT_URL",
            "AWS_ENDPOINT_URL_STS",
        ] {
            let changes = [("S3_AUTH_TYPE", "aws-iam"), (name, "127.0.0.1:9000")];
            let error = settings(&changes).err().expect(name).to_string();
            assert!(error.starts_with(&format!("{name} must start")), "{error}");
        }
    }

    #[test]
    fn credentials_are_chosen_as_upstream_chooses_them() {
        let chosen = |changes: &[_]| match settings(changes).unwrap().store.auth {
            Auth::Keys { id, .. } => id,
            Auth::Role { sts_endpoint } => format!("role {}", sts_endpoint.unwrap_or_default()),
        };
        assert_eq!(chosen(&[("MINIO_ROOT_USER", "root")]), "id");
        assert_eq!(
            chosen(&[("MINIO_ROOT_USER", "root"), ("MINIO_ROOT_PASSWORD", "p")]),
            "root"
        );
        let role = [
            ("S3_AUTH_TYPE", "AWS-IRSA"),
            ("S3_AWS_IRSA_STS_ENDPOINT", "https://second"),
            ("S3_AWS_STS_ENDPOINT", "https://first"),
        ];
        assert_eq!(chosen(&role[..2]), "role https://second");
        assert_eq!(chosen(&role), "role https://first");
    }
}
