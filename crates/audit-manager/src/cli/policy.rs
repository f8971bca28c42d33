//! The flags that say how policies are loaded and run.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use policy_engine::Options;

pub const DEFAULT_NAMESPACE: &str = "gatekeeper-system";

#[derive(Args)]
pub struct VerifyArgs {
    /// Suite files, or folders to search for them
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
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = ctrl_common::duration::parse, help_heading = "Policies")]
    evaluation_timeout: Duration,
}

impl EngineArgs {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.cel = self.enable_k8s_native_validation;
        options.referential_rules = self.enable_referential_rules;
        options.disabled_builtins = self.disabled_builtins().map(str::to_owned).collect();
        options.time_limit = self.evaluation_timeout;
        options
    }

    pub fn warnings(&self) -> Vec<String> {
        let unknown = self
            .disabled_builtins()
            .filter(|name| !policy_engine::is_rego_builtin(name));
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
    /// Namespace of the Config
    #[arg(long, value_name = "NAMESPACE", env = "POD_NAMESPACE", default_value = DEFAULT_NAMESPACE, help_heading = "Policies")]
    pub gatekeeper_namespace: String,
    /// Report an ExpansionTemplate, which is not supported, as a gap in the audit
    #[arg(long, default_value_t = true, help_heading = "Policies")]
    pub enable_generator_resource_expansion: bool,
    #[command(flatten)]
    pub engine: EngineArgs,
}
