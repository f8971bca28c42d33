//! A policy's compiled expressions, what they read, and how their outcome becomes a verdict.

use std::{sync::Arc, time::Duration};

use policy_cel::{Outcome, Params, Program};
use policy_reads::ReadSet;
use serde_json::{Value, json};

use crate::{
    error::{LoadError, LoadErrorKind},
    identity::{Gvk, ObjectRef},
    inputs::{Inputs, InputsByKind, facts_of_kind},
    policy::with_large_stack,
    reads::Reads,
    verdict::{Enforcement, Failure, FailureKind, Message, Verdict},
};

/// How admission policies are compiled and limited.
#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// The most that one policy may spend on one object.
    pub time_limit: Duration,
    /// Whether policies run on whole objects and without memos, as a check on both.
    pub plain: bool,
}

pub(crate) struct Code {
    pub program: Program,
    /// Whether a result may be remembered.
    pub is_memoised: bool,
    pub is_volatile: bool,
    pub time_limit: Duration,
    /// What it reads of objects of any kind.
    read_set: ReadSet,
    by_kind: InputsByKind,
    is_plain: bool,
    /// Whether an expression has the word `namespaceObject`. The read-set alone cannot tell, because
    /// it also includes the Namespace when the code reads the whole `request`.
    names_namespace: bool,
}

/// The error of a field in a document's `spec`.
pub(crate) fn in_spec(error: policy_cel::Error) -> LoadError {
    let kind = match error.is_unsupported() {
        true => LoadErrorKind::Unsupported,
        false => LoadErrorKind::Compile,
    };
    LoadError::new(kind, format!("spec.{}", error.place()), error.cause())
}

/// Refuses a misspelt field, which would otherwise turn a check off.
pub(crate) fn check_fields(document: &Value, known: &[&str]) -> Result<(), LoadError> {
    let spec = document["spec"].as_object();
    let spec = spec.ok_or_else(|| LoadError::invalid("spec", "it must be a mapping"))?;
    match spec.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(LoadError::invalid(format!("spec.{key}"), "unknown field")),
        None => Ok(()),
    }
}

impl Code {
    pub fn new(
        options: Options,
        compile: impl FnOnce() -> Result<Program, LoadError> + Send,
    ) -> Result<Self, LoadError> {
        let (program, read_set) = with_large_stack("spec", || {
            let program = compile()?;
            let read_set = program.reads(Params::NONE, &[]);
            Ok((program, read_set))
        })?;
        let is_volatile = program.reads_clock();
        Ok(Self {
            is_memoised: !options.plain && !is_volatile,
            is_volatile,
            time_limit: options.time_limit,
            names_namespace: program.field_with("namespaceObject").is_some(),
            program,
            read_set,
            by_kind: InputsByKind::default(),
            is_plain: options.plain,
        })
    }

    /// Refuses code whose result depends on who asks.
    pub fn ensure_needs_no_user(&self) -> Result<(), LoadError> {
        let field = self.program.field_with("userInfo");
        match field.filter(|_| self.read_set.review.field("userInfo").is_some()) {
            Some(field) => Err(LoadError::unsupported(
                format!("spec.{field}"),
                "it reads request.userInfo, and an audit has no user",
            )),
            None => Ok(()),
        }
    }

    /// What it reads of the object under review, also in the plain mode.
    pub fn reads_of_object(&self) -> Reads {
        let object = self.read_set.review.field("object");
        object.map(Reads::with).unwrap_or_default()
    }

    pub fn reads_namespace(&self) -> bool {
        self.read_set.review.field("namespaceObject").is_some() && self.names_namespace
    }

    /// What it reads of the objects that the read-set's inventory has under `key`.
    pub fn reads_of_other(&self, key: &str) -> Reads {
        match self.read_set.inventory.field(key) {
            _ if self.is_plain => Reads::whole(),
            Some(selection) => Reads::with(selection),
            None => Reads::default(),
        }
    }

    pub fn inputs(&self, gvk: &Gvk) -> Arc<Inputs> {
        self.by_kind.get(gvk, || {
            let mut read_set = match self.is_plain {
                true => ReadSet::everything(),
                false => self.program.reads(Params::NONE, &facts_of_kind(gvk)),
            };
            // The request for a Namespace has that name as its namespace.
            read_set.name_decides |=
                gvk.is_namespace() && read_set.review.field("namespace").is_some();
            read_set
        })
    }
}

/// The label of the violations on which the API server denies whatever the binding says.
pub(crate) fn denial() -> Arc<Enforcement> {
    Arc::new(Enforcement::of("deny"))
}

/// The strongest of `spec.validationActions`. `None` if there is none.
pub(crate) fn enforcement(document: &Value) -> Result<Option<Arc<Enforcement>>, LoadError> {
    const FIELD: &str = "spec.validationActions";
    let known = ["Deny", "Warn", "Audit"];
    let actions: Vec<String> = crate::error::read(document, FIELD)?;
    if let Some(unknown) = actions.iter().find(|it| !known.contains(&it.as_str())) {
        return Err(LoadError::invalid(
            FIELD,
            format!("{unknown:?} is not Deny, Warn or Audit"),
        ));
    }
    let strongest = known
        .iter()
        .find(|known| actions.iter().any(|it| it == *known));
    Ok(strongest.map(|action| Arc::new(Enforcement::of(&action.to_lowercase()))))
}

/// `param` is the parameter object that the code ran with, or null.
pub(crate) fn verdict(outcome: Outcome, enforcement: &Arc<Enforcement>, param: &Value) -> Verdict {
    let Outcome {
        messages,
        failures,
        error,
        is_skipped,
        denials,
        params_fault,
    } = outcome;
    let is_ignored = |it: &&String| !messages.contains(it) && !denials.contains(it);
    let failure = match (error, params_fault) {
        (Some(error), _) => Some(Failure::new(FailureKind::Limit, error)),
        (_, Some(_)) if param.is_null() => Some(Failure::new(
            FailureKind::Error,
            "it reads params, and its binding has no spec.paramRef",
        )),
        (_, Some((field, cause))) => {
            let problem = format!("its parameter {}: {field}: {cause}", ObjectRef::of(param));
            Some(Failure::new(FailureKind::Error, problem))
        }
        // `failurePolicy: Ignore` lets the object pass, which says nothing about it.
        _ => (failures.iter().find(is_ignored)).map(|it| Failure::new(FailureKind::Error, it)),
    };
    let message = |(text, enforcement): (String, Arc<Enforcement>)| Message {
        is_error: failures.contains(&text),
        details: match param {
            Value::Null => "null".to_owned(),
            _ => json!({"parameter": ObjectRef::of(param)}).to_string(),
        },
        text,
        enforcement,
    };
    let messages = messages.into_iter().map(|text| (text, enforcement.clone()));
    let denials = denials.into_iter().map(|text| (text, denial()));
    Verdict {
        failure,
        is_skipped,
        ..Verdict::of(messages.chain(denials).map(message).collect())
    }
}
