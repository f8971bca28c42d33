//! A template's code bound to one constraint's parameters. It does not run again on what it cannot
//! tell from an object that it has seen.

use std::{cell::RefCell, sync::Arc, time::Instant};

use parking_lot::Mutex;
use policy_reads::ReadSet;
use policy_rego::{Document, ErrorKind};
use serde_json::{Value, json};

use super::{
    inputs::{Inputs, NameUse},
    memo::Memo,
    program::{Options, Program},
};
use crate::{
    inventory::Inventory,
    review::Review,
    subject::{Subject, Wanted},
    verdict::{Enforcement, Failure, FailureKind, Message, Verdict, Work},
};

thread_local! {
    static FINGERPRINT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Code {
    pub inputs: Inputs,
    pub enforcement: Arc<Enforcement>,
    language: Language,
    /// `None` where a result depends on more than the subject, or running the code is the point.
    memo: Option<Memo>,
}

enum Language {
    Rego(Rego),
    Cel(Arc<policy_cel::Program>, policy_cel::Params),
}

struct Rego {
    program: policy_rego::Program,
    parameters: Document,
    /// The evaluators that no thread is using.
    idle: Mutex<Vec<policy_rego::Evaluator>>,
}

impl Code {
    pub fn bind(
        program: &Program,
        options: &Options,
        constraint: &Value,
        enforcement: Enforcement,
    ) -> Self {
        let (read_set, language) = match program {
            Program::Cel(program) => {
                let params = policy_cel::Params::new(constraint);
                (
                    program.reads(&params),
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
                    parameters: Document::from_json(parameters),
                    idle: Mutex::default(),
                };
                (read_set, Language::Rego(rego))
            }
        };
        let mut inputs = Inputs::new(read_set);
        if options.plain {
            let admission_only = inputs.admission_only;
            inputs = Inputs::new(ReadSet::everything());
            inputs.admission_only = admission_only;
        }
        let is_memoised = !(options.plain
            || options.prints
            || program.is_volatile()
            || program.reads_inventory());
        Self {
            inputs,
            enforcement: Arc::new(enforcement),
            language,
            memo: is_memoised.then(Memo::default),
        }
    }

    pub fn evaluate(&self, subject: &Subject, inventory: &Inventory) -> Verdict {
        let Some(memo) = &self.memo else {
            return self.run(subject, inventory, false);
        };
        let with_stand_in = self.inputs.name != NameUse::Decides;
        let mut verdict = FINGERPRINT.with_borrow_mut(|key| {
            key.clear();
            self.inputs.fingerprint(subject, key);
            if let Some(messages) = memo.recall(key) {
                return Verdict::of(messages);
            }
            let verdict = self.run(subject, inventory, with_stand_in);
            if verdict.failure.is_none() {
                memo.remember(key, &verdict.messages);
            }
            verdict
        });
        // An error may quote the name.
        let is_error = |failure: &Failure| failure.kind != FailureKind::Limit;
        if with_stand_in && verdict.failure.as_ref().is_some_and(is_error) {
            let mut named = self.run(subject, inventory, false);
            named.work += verdict.work;
            return named;
        }
        if self.inputs.name == NameUse::Printed {
            self.restore_name(subject, &mut verdict.messages);
        }
        verdict
    }

    /// Puts the name where the stand-in was printed. In Rego's set, that may make two results one.
    fn restore_name(&self, subject: &Subject, messages: &mut Arc<[Message]>) {
        let is_printed = |stand_in: &&str| messages.iter().any(|it| it.text.contains(stand_in));
        let Some(stand_in) = subject.stand_in.filter(is_printed) else {
            return;
        };
        let mut named = Vec::from_iter(messages.iter().map(|message| Message {
            text: message.text.replace(stand_in, &subject.names.name),
            details: message.details.clone(),
            enforcement: message.enforcement.clone(),
        }));
        if let Language::Rego(_) = self.language {
            named.sort();
            named.dedup();
        }
        *messages = named.into();
    }

    fn run(&self, subject: &Subject, inventory: &Inventory, with_stand_in: bool) -> Verdict {
        let wanted = Wanted {
            review: &self.inputs.review,
            with_stand_in,
            with_namespace: self.inputs.namespace.is_some(),
        };
        timed(|| match &self.language {
            Language::Rego(rego) => {
                subject.with_rego(wanted, |review| self.run_rego(rego, review, inventory))
            }
            Language::Cel(program, parameters) => {
                self.of_cel(subject.with_cel(wanted, |review| program.evaluate(review, parameters)))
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
        let messages = outcome.messages.into_iter();
        Verdict {
            failure: outcome
                .error
                .map(|error| Failure::new(FailureKind::Limit, error)),
            ..Verdict::of(
                messages
                    .map(|text| self.message(text, &Value::Null))
                    .collect(),
            )
        }
    }

    fn run_rego(&self, rego: &Rego, review: &Document, inventory: &Inventory) -> Verdict {
        let idle = rego.idle.lock().pop();
        let mut evaluator = idle.unwrap_or_else(|| rego.program.evaluator());
        let evaluation = evaluator.evaluate(&inventory.0, review, &rego.parameters);
        rego.idle.lock().push(evaluator);

        let (found, error) = (evaluation.outcome.violations, evaluation.outcome.error);
        let messages = (found.into_iter()).map(|found| self.message(found.message, &found.details));
        // Gatekeeper reports an evaluation error as a violation, and its webhook denies on it.
        let denial = (error.iter())
            .filter(|error| matches!(error.kind, ErrorKind::Conflict | ErrorKind::Runtime))
            .map(|error| self.message(error.to_string(), &Value::Null));
        let messages = messages.chain(denial).collect();
        let failure = match (evaluation.provider_failure, error) {
            (Some(cause), _) => Some(Failure::new(FailureKind::Provider, cause)),
            (_, Some(error)) if error.kind == ErrorKind::Limit => {
                Some(Failure::new(FailureKind::Limit, error))
            }
            (_, error) => error.map(|error| Failure::new(FailureKind::Error, error)),
        };
        Verdict {
            messages,
            failure,
            work: Work::default(),
            topics: evaluation.topics,
            prints: evaluation.prints,
        }
    }

    pub fn message(&self, text: String, details: &Value) -> Message {
        Message {
            text,
            details: serde_json::to_string(details).unwrap_or_else(|_| "null".to_owned()),
            enforcement: self.enforcement.clone(),
        }
    }
}

fn timed(run: impl FnOnce() -> Verdict) -> Verdict {
    let started = Instant::now();
    let verdict = run();
    let work = Work {
        time: started.elapsed(),
        evaluations: 1,
    };
    Verdict { work, ..verdict }
}
