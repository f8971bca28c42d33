//! A template's compiled code, in either language.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use policy_rego::Providers;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::{LoadError, LoadErrorKind, or_default, read},
    policy::with_large_stack,
};

/// How templates are compiled and limited.
#[derive(Debug, Clone)]
pub struct Options {
    /// Whether a template's CEL runs in preference to its Rego. Default: true.
    pub cel: bool,
    /// Whether Rego may read `data.inventory`. Default: true.
    pub referential_rules: bool,
    /// Rego builtins that no template may call.
    pub disabled_builtins: BTreeSet<String>,
    /// The most that one constraint may spend on one object. Default: 5 seconds.
    pub time_limit: Duration,
    /// Answers `external_data`. Default: none, and a template that calls it is refused.
    pub providers: Option<Arc<dyn Providers>>,
    /// Whether policies run on whole objects, without memos or indexes, and Rego on regorus. That is
    /// slow, and a check on all of those. Default: false.
    pub plain: bool,
    /// Whether a verdict has the lines of Rego's `print`. Default: false.
    pub prints: bool,
    /// Whether results are gator's: an AdmissionReview stands for the request in it, an ignored CEL
    /// error is a pass, and every selector needs its Namespace. Default: false.
    pub in_suite: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            cel: true,
            referential_rules: true,
            disabled_builtins: BTreeSet::new(),
            time_limit: Duration::from_secs(5),
            providers: None,
            plain: false,
            prints: false,
            in_suite: false,
        }
    }
}

/// One entry of a template's `spec.targets`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Target {
    pub target: String,
    #[serde(deserialize_with = "or_default")]
    rego: String,
    #[serde(deserialize_with = "or_default")]
    libs: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    code: Vec<Code>,
}

#[derive(Deserialize)]
struct Code {
    engine: String,
    source: Value,
}

pub(crate) enum Program {
    Rego(policy_rego::Program),
    Cel(Arc<policy_cel::Program>),
}

/// What runs a template's code.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Evaluator {
    /// Our own evaluator of Rego.
    Direct,
    /// regorus's interpreter of Rego, for this reason.
    Interpreter(String),
    /// Our evaluator of CEL.
    Cel,
}

impl Evaluator {
    /// Every [`Self::name`].
    pub const NAMES: [&str; 3] = ["direct", "interpreter", "cel"];

    /// Its name in metrics and explanations.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Interpreter(_) => "interpreter",
            Self::Cel => "cel",
        }
    }
}

impl Program {
    pub fn reads_inventory(&self) -> bool {
        matches!(self, Self::Rego(program) if program.reads_inventory())
    }

    pub fn is_volatile(&self) -> bool {
        matches!(self, Self::Rego(program) if program.is_volatile())
    }

    pub fn evaluator(&self, options: &Options) -> Evaluator {
        match self {
            Self::Cel(_) => Evaluator::Cel,
            Self::Rego(_) if options.plain => Evaluator::Interpreter("the plain mode is on".into()),
            Self::Rego(program) => {
                (program.interpreter_reason()).map_or(Evaluator::Direct, Evaluator::Interpreter)
            }
        }
    }
}

impl Target {
    /// Compiles the one engine that Gatekeeper would choose.
    pub fn compile(&self, options: &Options) -> Result<Program, LoadError> {
        with_large_stack("spec.targets[0]", || self.compile_chosen(options))
    }

    fn compile_chosen(&self, options: &Options) -> Result<Program, LoadError> {
        let find = |engine: &str| {
            let index = self.code.iter().position(|code| code.engine == engine)?;
            Some((
                format!("spec.targets[0].code[{index}].source"),
                &self.code[index].source,
            ))
        };
        let cel = find("K8sNativeValidation");
        if let Some((field, source)) = cel.as_ref().filter(|_| options.cel) {
            return compile_cel(field, source, options);
        }
        if !self.rego.is_empty() {
            return compile_rego("spec.targets[0]", &self.rego, &self.libs, "v0", options);
        }
        let Some((field, source)) = find("Rego") else {
            let problem = match cel {
                Some(_) => "it has only CEL, and CEL is turned off",
                None => {
                    "it has neither `rego` nor `code` of the engine Rego or K8sNativeValidation"
                }
            };
            return Err(LoadError::invalid("spec.targets[0]", problem));
        };
        let inside = |error: LoadError| {
            LoadError::invalid(format!("{field}.{}", error.field), error.problem)
        };
        let rego: String = read(source, "rego").map_err(inside)?;
        let libs: Vec<String> = read(source, "libs").map_err(inside)?;
        compile_rego(
            &field,
            &rego,
            &libs,
            source["version"].as_str().unwrap_or_default(),
            options,
        )
    }
}

fn compile_cel(field: &str, source: &Value, options: &Options) -> Result<Program, LoadError> {
    let program = policy_cel::Program::compile(source, options.time_limit)
        .map_err(|error| LoadError::new(LoadErrorKind::Compile, field, error))?;
    Ok(Program::Cel(Arc::new(program)))
}

fn compile_rego(
    field: &str,
    module: &str,
    libs: &[String],
    version: &str,
    options: &Options,
) -> Result<Program, LoadError> {
    let syntax = if version == "v1" {
        policy_rego::Syntax::V1
    } else {
        policy_rego::Syntax::V0
    };
    let rego_options = policy_rego::Options {
        disabled_builtins: options.disabled_builtins.clone(),
        referential: options.referential_rules,
        prints: options.prints,
        time_limit: options.time_limit,
    };
    let program = policy_rego::Program::compile(
        &policy_rego::Source {
            module,
            libs,
            syntax,
        },
        &rego_options,
        options.providers.clone(),
    )
    .map_err(|error| LoadError::new(LoadErrorKind::Compile, field, error))?;
    Ok(Program::Rego(program))
}
