//! What each constraint made of one object, and of those that it would create.

use policy_engine::{ObjectRef, Review};
use serde::Serialize;
use serde_json::Value;

use super::secrets::Hidden;
use crate::{
    check::Row,
    coverage::{Coverage, Gap, Warning},
    evaluation::RawObject,
    policies::{ConstraintId, Policies},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub complete: bool,
    /// `file:line`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(flatten)]
    pub original: Account,
    pub generated: Vec<Account>,
    pub secrets_hidden: bool,
    pub gaps: Vec<Gap>,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub object: ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expansion_template: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mutators: Vec<String>,
    pub constraints: Vec<Outcome>,
    /// Rego's `input.review`.
    pub review: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub constraint: ConstraintId,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What it reads of a request that an audit does not have.
    pub admission_only: Vec<&'static str>,
}

#[derive(Serialize)]
#[serde(
    tag = "result",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Verdict {
    Violated(Evaluation),
    Passed(Evaluation),
    /// It did not load, or did not reach an answer.
    Unknown {
        reason: String,
    },
    Excluded {
        field: String,
        reason: String,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Evaluation {
    pub action: String,
    pub messages: Vec<String>,
    pub parameters: Value,
    pub reads_inventory: bool,
}

/// An audit of the one object. The findings are that audit's, so they are what `check` reports.
pub struct Audit<'a> {
    pub policies: &'a Policies,
    pub object: &'a RawObject,
    pub namespace: Option<&'a Value>,
    pub rows: Vec<Row>,
    pub coverage: Coverage,
    /// Where scoped enforcement actions must apply.
    pub enforcement_point: &'static str,
}

impl Audit<'_> {
    pub fn explain(mut self) -> anyhow::Result<Explanation> {
        let object = self.object.parse()?;
        let children = match self
            .policies
            .settings
            .excludes_from_audit(&self.object.name)
        {
            true => Vec::new(),
            false => self.policies.expand(&object, self.namespace).children,
        };
        let mut generated = Vec::new();
        for child in children {
            let prefix = child.message("");
            let rows = self
                .rows
                .extract_if(.., |row| row.message.starts_with(&prefix))
                .collect();
            generated.push(Account {
                expansion_template: Some(child.template.to_string()),
                mutators: child.mutators.iter().map(ToString::to_string).collect(),
                ..self.account(
                    self.review(child.object).generated(),
                    child.action.as_deref(),
                    rows,
                )
            });
        }
        let rows = std::mem::take(&mut self.rows);
        Ok(Explanation {
            complete: self.coverage.is_complete(),
            source: self.object.origin.as_ref().map(ToString::to_string),
            original: self.account(self.review(object), None, rows),
            generated,
            secrets_hidden: false,
            gaps: self.coverage.gaps,
            warnings: self.coverage.warnings,
        })
    }

    fn review(&self, object: Value) -> Review {
        match self.namespace {
            Some(namespace) => Review::of_object(object).in_namespace(namespace.clone()),
            None => Review::of_object(object),
        }
    }

    /// `action` is the one that an ExpansionTemplate sets.
    fn account(&self, review: Review, action: Option<&str>, rows: Vec<Row>) -> Account {
        let loaded = self
            .policies
            .ids
            .iter()
            .zip(&self.policies.constraints)
            .enumerate();
        let loaded = loaded.map(|(index, (id, constraint))| Outcome {
            constraint: id.clone(),
            verdict: self.verdict(index, action, &review, &rows),
            admission_only: constraint.admission_only_reads(),
        });
        let refused = self.policies.refused.iter().map(|(id, problem)| Outcome {
            constraint: id.clone(),
            verdict: Verdict::Unknown {
                reason: format!("it did not load: {problem}"),
            },
            admission_only: Vec::new(),
        });
        Account {
            object: ObjectRef::of(review.object()),
            expansion_template: None,
            mutators: Vec::new(),
            constraints: loaded.chain(refused).collect(),
            review: review.as_json().clone(),
        }
    }

    fn verdict(
        &self,
        index: usize,
        action: Option<&str>,
        review: &Review,
        rows: &[Row],
    ) -> Verdict {
        let (id, constraint) = (&self.policies.ids[index], &self.policies.constraints[index]);
        let rows: Vec<_> = rows.iter().filter(|row| row.constraint == *id).collect();
        let evaluation = |action| Evaluation {
            action,
            messages: rows.iter().map(|row| row.message.clone()).collect(),
            parameters: constraint.parameters().clone(),
            reads_inventory: constraint.template().reads_inventory(),
        };
        let excluded = |field: &str, reason| Verdict::Excluded {
            field: field.to_owned(),
            reason,
        };
        let enforcement = self.policies.enforcement(index, action);
        if let Some(row) = rows.first() {
            Verdict::Violated(evaluation(row.action()))
        } else if self
            .policies
            .settings
            .excludes_from_audit(&self.object.name)
        {
            let reason = "the Config excludes this namespace from the audit";
            excluded("Config spec.match.excludedNamespaces", reason.to_owned())
        } else if !constraint.enforcement().applies() {
            let reason = format!(
                "no action is for the enforcement point {}",
                self.enforcement_point
            );
            excluded("spec.scopedEnforcementActions", reason)
        } else if let Some(mismatch) = constraint.mismatch(review) {
            excluded(&format!("spec.match.{}", mismatch.field), mismatch.reason)
        } else if let Some(gap) = self.coverage.gaps_of(id).next() {
            Verdict::Unknown {
                reason: gap.to_string(),
            }
        } else if enforcement.scoped_actions.is_empty() {
            Verdict::Passed(evaluation(enforcement.action.clone()))
        } else {
            Verdict::Passed(evaluation(enforcement.scoped_actions.join(",")))
        }
    }
}

impl Explanation {
    pub fn hide_secrets(&mut self) {
        let mut hidden = Hidden::default();
        let mut accounts =
            Vec::from_iter([&mut self.original].into_iter().chain(&mut self.generated));
        for account in &mut accounts {
            hidden.take_from(&mut account.review["object"]);
        }
        self.secrets_hidden = !hidden.is_empty();
        if hidden.is_empty() {
            return;
        }
        for outcome in accounts
            .into_iter()
            .flat_map(|account| &mut account.constraints)
        {
            match &mut outcome.verdict {
                Verdict::Violated(evaluation) => evaluation
                    .messages
                    .iter_mut()
                    .for_each(|text| hidden.mask(text)),
                Verdict::Unknown { reason } => hidden.mask(reason),
                Verdict::Passed(_) | Verdict::Excluded { .. } => {}
            }
        }
        self.gaps
            .iter_mut()
            .for_each(|gap| hidden.mask(&mut gap.message));
    }
}
