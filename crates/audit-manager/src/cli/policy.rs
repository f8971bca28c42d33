//! The flags that say how policies are loaded and run.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use flotilla_policy::{
    admission,
    gatekeeper::{EnforcementPoint, Options, is_rego_builtin},
    pod_security::{Level, Standard},
};

use crate::{
    policies::{
        AdmissionPolicies, Compiler, ExceptionSource, GatekeeperKind, KyvernoPolicies,
        PodSecuritySource, PolicyKind, PolicySource, PolicySources, Role, Unsupported,
    },
    providers::{self, Registry},
};

pub const DEFAULT_NAMESPACE: &str = "gatekeeper-system";

#[derive(Args)]
pub struct VerifyArgs {
    /// Files of gator Suites or Kyverno Tests, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Run only these: TEST//CASE, or one regular expression for either name
    #[arg(long, short, value_name = "FILTER")]
    pub run: Option<String>,
    /// Also list the cases that pass or are skipped
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub engine: EngineArgs,
}

#[derive(Args)]
pub struct EngineArgs {
    /// Run a template's CEL in preference to its Rego
    #[arg(long, default_value_t = true, help_heading = "Policies")]
    enable_k8s_native_validation: bool,
    /// Let Rego read data.inventory
    #[arg(long, default_value_t = true, help_heading = "Policies")]
    enable_referential_rules: bool,
    /// Refuse templates that call this builtin (repeatable)
    #[arg(long, value_name = "NAME", help_heading = "Policies")]
    disable_opa_builtin: Vec<String>,
    /// The most that one constraint may spend on one object
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = go_compat::duration::parse, help_heading = "Policies")]
    evaluation_timeout: Duration,
}

impl EngineArgs {
    pub fn admission_options(&self) -> admission::Options {
        let Options {
            time_limit, plain, ..
        } = self.options();
        admission::Options { time_limit, plain }
    }

    pub fn options(&self) -> Options {
        Options {
            cel: self.enable_k8s_native_validation,
            referential_rules: self.enable_referential_rules,
            disabled_builtins: self.disabled_builtins().map(str::to_owned).collect(),
            time_limit: self.evaluation_timeout,
            plain: std::env::var_os("FLOTILLA_AUDIT_PLAIN").is_some_and(|set| set == "1"),
            ..Options::default()
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let unknown = self
            .disabled_builtins()
            .filter(|name| !is_rego_builtin(name));
        unknown
            .map(|name| format!("--disable-opa-builtin: {name:?} is not a Rego builtin"))
            .collect()
    }

    /// Gatekeeper's own manifest writes `{http.send}`, which is Helm's list syntax.
    fn disabled_builtins(&self) -> impl Iterator<Item = &str> {
        let names = self
            .disable_opa_builtin
            .iter()
            .flat_map(|value| value.trim_matches(['{', '}']).split(','));
        names.map(str::trim).filter(|name| !name.is_empty())
    }
}

/// What `check` and the controller share.
#[derive(Args)]
pub struct PolicyArgs {
    /// The most objects in one list request; 0 asks for all at once
    #[arg(long, value_name = "COUNT", default_value_t = 500)]
    pub audit_chunk_size: u32,
    /// Read and audit only these kinds of policy [default: all]
    #[arg(
        long,
        value_name = "KINDS",
        value_enum,
        value_delimiter = ',',
        ignore_case = true,
        help_heading = "Policies"
    )]
    policy_kinds: Vec<PolicyKind>,
    /// The one namespace whose Kyverno PolicyExceptions count; * for all, and an empty value for none [default: only those of --policies]
    #[arg(long, value_name = "NAMESPACE", help_heading = "Policies")]
    pub kyverno_exception_namespace: Option<String>,
    /// Hold every namespace to this Pod Security level, such as baseline or restricted:v1.33 [default: each Namespace's labels]
    #[arg(long, value_name = "LEVEL[:VERSION]", value_parser = standard, help_heading = "Policies")]
    pod_security: Option<Standard>,
    /// Whether the command shows the readiness table.
    #[arg(skip)]
    pub grades_pods: bool,
    /// Namespace of the Config
    #[arg(long, value_name = "NAMESPACE", env = "POD_NAMESPACE", default_value = DEFAULT_NAMESPACE, help_heading = "Policies")]
    pub gatekeeper_namespace: String,
    /// Also audit the objects that ExpansionTemplates imply, such as a Deployment's Pod
    #[arg(long, default_value_t = true, help_heading = "Policies")]
    pub enable_generator_resource_expansion: bool,
    /// Let policies and mutators ask Providers [default: true for a cluster, false for files]
    #[arg(long, help_heading = "Policies")]
    enable_external_data: Option<bool>,
    /// How long a provider's answer is reused; 0 turns that off
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = go_compat::duration::parse, help_heading = "Policies")]
    external_data_provider_response_cache_ttl: Duration,
    /// Folder with tls.crt and tls.key, the client certificate for providers
    #[arg(
        long,
        value_name = "FOLDER",
        default_value = "/certs",
        help_heading = "Policies"
    )]
    cert_dir: PathBuf,
    #[command(flatten)]
    pub engine: EngineArgs,
}

fn standard(text: &str) -> Result<Standard, String> {
    let standard: Standard = text.parse()?;
    match standard.level {
        Level::Privileged => Err("privileged allows everything; use baseline or restricted".into()),
        _ => Ok(standard),
    }
}

impl PolicyArgs {
    /// Every source of policies besides Gatekeeper.
    pub fn sources(&self, point: EnforcementPoint) -> PolicySources {
        let pod_security = PodSecuritySource {
            standard: self.pod_security,
            is_for_cluster: point == EnforcementPoint::Audit,
            grades: self.grades_pods,
        };
        let options = self.engine.admission_options();
        // An admission policy that Kyverno has generated is left out, so Kyverno's come first.
        let all: Vec<Box<dyn PolicySource>> = vec![
            Box::new(KyvernoPolicies::new(
                options,
                self.kyverno_exception_namespace.clone(),
            )),
            Box::new(AdmissionPolicies::new(options)),
            Box::new(ExceptionSource),
            Box::new(pod_security),
            Box::new(Unsupported),
        ];
        PolicySources::new(all, &self.policy_kinds)
    }

    /// Whether Gatekeeper's documents of this role are read. Connections are up to the export.
    pub fn reads(&self, role: Role) -> bool {
        let is_on =
            self.policy_kinds.is_empty() || self.policy_kinds.contains(&PolicyKind::Constraint);
        match role {
            Role::Expansion | Role::Mutator => is_on && self.enable_generator_resource_expansion,
            _ => is_on,
        }
    }

    /// The kinds of Gatekeeper's to read from a cluster. With the templates come their constraints.
    pub fn gatekeeper_kinds(&self, with_connection: bool) -> Vec<&'static GatekeeperKind> {
        let is_read = |kind: &&GatekeeperKind| match kind.role {
            Role::Connection => with_connection,
            role => self.reads(role),
        };
        GatekeeperKind::all().filter(is_read).collect()
    }

    pub fn compiler(&self, point: EnforcementPoint) -> Compiler {
        let mut compiler = Compiler::new(self.engine.options());
        compiler.sources = self.sources(point);
        // Files may come from a pull request, which must not choose where CI sends requests.
        let is_cluster = point == EnforcementPoint::Audit;
        if !self.enable_external_data.unwrap_or(is_cluster) {
            return compiler;
        }
        compiler.with_providers(Registry::new(providers::Settings {
            cert_dir: self.cert_dir.clone(),
            cache_ttl: self.external_data_provider_response_cache_ttl,
        }))
    }
}
