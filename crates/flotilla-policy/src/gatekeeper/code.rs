//! A template's code bound to one constraint's parameters. It does not run again on what it cannot
//! tell from an object that it has seen.

use std::sync::Arc;

use parking_lot::Mutex;
use policy_reads::{Facts, ReadSet};
use policy_rego::{Document, ErrorKind};
use serde_json::{Value, json};

use super::{
    facts,
    firing::{self, Firing},
    program::Program,
    template::Template,
    words::Words,
};
use crate::{
    identity::Gvk,
    inputs::{Inputs, InputsByKind, facts_of_kind},
    inventory::Inventory,
    memo::Memo,
    review::Review,
    serial::next_serial,
    subject::{Subject, Wanted},
    verdict::{Enforcement, Failure, FailureKind, Message, Verdict, timed},
};

pub(crate) struct Code {
    pub inputs: Arc<Inputs>,
    pub enforcement: Arc<Enforcement>,
    /// Unique among all that have been bound.
    pub id: u64,
    /// Whether it asks for the Namespace, and does not just take the whole review.
    pub needs_namespace: bool,
    pub admission_only: Vec<&'static str>,
    pub firing: Firing,
    /// The words in the template and in the parameters.
    pub words: Words,
    in_suite: bool,
    /// What it reads of each kind, if that depends on the kind.
    by_kind: Option<InputsByKind>,
    language: Language,
    /// `None` where a result can change by itself, or running the code is the point.
    memo: Option<Memo>,
}

enum Language {
    Rego(Rego),
    Cel(Arc<policy_cel::Program>, policy_cel::Params),
}

impl Language {
    fn reads(&self, facts: &Facts) -> ReadSet {
        match self {
            Self::Rego(rego) => rego.program.reads(&rego.parameters.0, facts),
            Self::Cel(program, parameters) => program.reads(parameters, facts),
        }
    }
}

struct Rego {
    program: policy_rego::Program,
    parameters: (Value, Document),
    /// The evaluators that no thread is using.
    idle: Mutex<Vec<policy_rego::Evaluator>>,
}

impl Code {
    pub fn bind(template: &Template, constraint: &Value, enforcement: Enforcement) -> Self {
        let (program, options) = (&template.program, &template.options);
        let (read_set, language) = match program {
            Program::Cel(program) => {
                let params = policy_cel::Params::new(constraint);
                (
                    program.reads(&params, &[]),
                    Language::Cel(program.clone(), params),
                )
            }
            Program::Rego(program) => {
                let parameters = match &constraint["spec"]["parameters"] {
                    Value::Null => &json!({}),
                    given => given,
                };
                let (read_set, program) = program.specialise(parameters);
                let rego = Rego {
                    program: if options.plain {
                        program.plain()
                    } else {
                        program
                    },
                    parameters: (parameters.clone(), Document::from_json(parameters)),
                    idle: Mutex::default(),
                };
                (read_set, Language::Rego(rego))
            }
        };
        let reads_kind = |(path, _): &(&[&str], _)| read_set.review.at(path).is_some();
        let varies = !options.plain && facts_of_kind(&Gvk::default()).iter().any(reads_kind);
        let words = template.words.and(&constraint["spec"]["parameters"]);
        let review = &read_set.review;
        let reads = |field: &str| {
            review.named_fields().any(|it| it == field)
                || (review.item().is_some() && words.has(field))
        };
        let is_cel = matches!(language, Language::Cel(..));
        let (needs_namespace, admission_only) = (
            reads("namespaceObject"),
            firing::admission_only(is_cel, reads),
        );
        let in_audit = || language.reads(&facts::of_audit(is_cel)).live_rules;
        let firing = Firing::new(&read_set, &admission_only, words.has("CREATE"), in_audit);
        let inputs = Inputs::new(match options.plain {
            true => ReadSet::everything(),
            false => read_set,
        });
        let is_memoised = !(options.plain || options.prints || program.is_volatile());
        Self {
            inputs: Arc::new(inputs),
            id: next_serial(),
            needs_namespace,
            admission_only,
            firing,
            words,
            in_suite: options.in_suite,
            by_kind: varies.then(InputsByKind::default),
            enforcement: Arc::new(enforcement),
            language,
            memo: is_memoised.then(|| {
                if is_cel {
                    Memo::default()
                } else {
                    Memo::of_sets()
                }
            }),
        }
    }

    /// What it reads of one kind, if that may be less than [`Self::inputs`].
    pub fn inputs_of(&self, gvk: &Gvk) -> Option<Arc<Inputs>> {
        let read_set = || self.language.reads(&facts_of_kind(gvk));
        Some(self.by_kind.as_ref()?.get(gvk, read_set))
    }

    pub fn evaluate(&self, subject: &Subject, inventory: &Inventory) -> Verdict {
        let of_kind = self.inputs_of(&subject.names.gvk);
        let inputs = of_kind.as_ref().unwrap_or(&self.inputs);
        let run = |with_stand_in| self.run(inputs, subject, inventory, with_stand_in);
        match &self.memo {
            Some(memo) => memo.evaluate(inputs, subject, 0, run),
            None => run(false),
        }
    }

    fn run(
        &self,
        inputs: &Inputs,
        subject: &Subject,
        inventory: &Inventory,
        with_stand_in: bool,
    ) -> Verdict {
        let wanted = Wanted {
            review: &inputs.review,
            with_stand_in,
            with_namespace: inputs.namespace.is_some(),
        };
        timed(|| match &self.language {
            Language::Rego(rego) => {
                subject.with_rego(wanted, |review| self.run_rego(rego, review, inventory))
            }
            Language::Cel(program, parameters) => {
                self.of_cel(subject.with_cel(wanted, &|_| (), |review| {
                    program.evaluate(&review, parameters)
                }))
            }
        })
    }

    /// Runs the code on a review as it is.
    pub fn review(&self, review: &Review, inventory: &Inventory) -> Verdict {
        match &self.language {
            Language::Cel(program, parameters) => {
                let review = policy_cel::Review::new(review.as_json());
                self.of_cel(program.evaluate(&review, parameters))
            }
            Language::Rego(rego) => {
                self.run_rego(rego, &Document::from_json(review.as_json()), inventory)
            }
        }
    }

    fn of_cel(&self, outcome: policy_cel::Outcome) -> Verdict {
        let policy_cel::Outcome {
            messages,
            failures,
            error,
            ..
        } = outcome;
        // `failurePolicy: Ignore` lets the object pass, which says nothing about it.
        let ignored = failures
            .iter()
            .find(|it| !self.in_suite && !messages.contains(it));
        let failure = match error {
            Some(error) => Some(Failure::new(FailureKind::Limit, error)),
            None => ignored.map(|it| Failure::new(FailureKind::Error, it)),
        };
        let message = |text| match failures.contains(&text) {
            true => self.error(text),
            false => self.message(text, &Value::Null),
        };
        let messages = messages.into_iter().map(message).collect();
        Verdict {
            failure,
            ..Verdict::of(messages)
        }
    }

    fn run_rego(&self, rego: &Rego, review: &Document, inventory: &Inventory) -> Verdict {
        let idle = rego.idle.lock().pop();
        let mut evaluator = idle.unwrap_or_else(|| rego.program.evaluator());
        let evaluation = evaluator.evaluate(&inventory.synced, review, &rego.parameters.1);
        rego.idle.lock().push(evaluator);

        let (found, error) = (evaluation.outcome.violations, evaluation.outcome.error);
        let messages = (found.into_iter()).map(|found| self.message(found.message, &found.details));
        // Gatekeeper reports an evaluation error as a violation, and its webhook denies on it.
        let denial = (error.iter())
            .filter(|error| matches!(error.kind, ErrorKind::Conflict | ErrorKind::Runtime))
            .map(|error| self.error(error.to_string()));
        // What a policy makes of a provider's silence says nothing about the object.
        let is_answered = evaluation.provider_failure.is_none();
        let messages = messages.chain(denial).filter(|_| is_answered).collect();
        let failure = match (evaluation.provider_failure, error) {
            (Some(cause), _) => Some(Failure::new(FailureKind::Provider, cause)),
            (_, Some(error)) if error.kind == ErrorKind::Limit => {
                Some(Failure::new(FailureKind::Limit, error))
            }
            (_, error) => error.map(|error| Failure::new(FailureKind::Error, error)),
        };
        Verdict {
            failure,
            topics: evaluation.topics,
            prints: evaluation.prints,
            ..Verdict::of(messages)
        }
    }

    pub fn error(&self, text: String) -> Message {
        Message {
            is_error: true,
            ..self.message(text, &Value::Null)
        }
    }

    fn message(&self, text: String, details: &Value) -> Message {
        Message {
            text,
            details: serde_json::to_string(details).unwrap_or_else(|_| "null".to_owned()),
            enforcement: self.enforcement.clone(),
            is_error: false,
        }
    }
}
