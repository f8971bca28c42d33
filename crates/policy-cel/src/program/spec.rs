//! Compiles the `spec` of a ValidatingAdmissionPolicy, or of Kyverno's ValidatingPolicy.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value as Json;

use super::{Exception, Program};
use crate::Error;
use crate::dialect::Dialect;
use crate::expression::Expression;
use crate::lookup::{FixedLookup, Resource};
use crate::parse::{self, Role};
use crate::source::{Source, conditions_of};

impl Program {
    /// Compiles the `spec` of a ValidatingAdmissionPolicy.
    ///
    /// # Errors
    /// For the first field that the API server would refuse, or that no audit can run.
    pub fn of_admission(spec: &Json, time_limit: Duration) -> Result<Self, Error> {
        let has_params = !spec["paramKind"].is_null();
        Self::of_spec(spec, Dialect::Admission { has_params }, time_limit)
    }

    /// Compiles the `spec` of a ValidatingPolicy, or with a `namespace` of a namespaced one.
    ///
    /// # Errors
    /// For the first field that Kyverno would refuse, or that no audit can run.
    pub fn of_kyverno(
        spec: &Json,
        namespace: Option<&str>,
        time_limit: Duration,
    ) -> Result<Self, Error> {
        let namespace = namespace.map(str::to_owned);
        Self::of_spec(spec, Dialect::Kyverno { namespace }, time_limit)
    }

    fn of_spec(spec: &Json, dialect: Dialect, time_limit: Duration) -> Result<Self, Error> {
        let program = Self::of_source(Source::of_spec(spec)?, dialect, time_limit);
        check(program.expressions())?;
        Ok(program)
    }

    /// Adds the `spec` of one of Kyverno's PolicyExceptions, whatever its `expiresAt` says.
    ///
    /// # Errors
    /// For the first field that is wrong. The program then stays as it was.
    pub fn add_exception(&mut self, name: &str, spec: &Json) -> Result<(), Error> {
        let conditions = conditions_of(spec)?.into_iter().map(|entry| {
            let field = format!("{}.expression", entry.path);
            parse::compile(field, entry.expression, Role::Predicate, &[], &self.dialect)
        });
        let conditions = Vec::from_iter(conditions);
        check(conditions.iter())?;
        let texts = |field: &str| match &spec[field] {
            Json::Null => Ok(Vec::new()),
            Json::Array(items) if items.iter().all(Json::is_string) => Ok(items.clone()),
            _ => Err(Error::new(field, None, "must be a list of strings")),
        };
        self.exceptions.push(Exception {
            name: name.to_owned(),
            conditions,
            images: texts("images")?,
            values: texts("allowedValues")?,
        });
        Ok(())
    }

    /// The kinds that it looks up, each with the name of the exception that does, or with `None`
    /// for the policy itself.
    pub fn resources(&self) -> BTreeSet<(&Resource, Option<&str>)> {
        let own = self.own_expressions().flat_map(|it| &it.uses.resources);
        let mut all = BTreeSet::from_iter(own.map(|it| (it, None)));
        for exception in &self.exceptions {
            all.extend(exception.resources().map(|it| (it, Some(&*exception.name))));
        }
        all
    }

    /// The lookups, also of its exceptions, that name their namespace or their object.
    pub fn fixed_lookups(&self) -> impl Iterator<Item = &FixedLookup> {
        self.expressions().flat_map(|it| &it.uses.fixed_lookups)
    }

    /// Whether it has match conditions.
    pub fn has_conditions(&self) -> bool {
        !self.conditions.is_empty()
    }

    /// Whether any PolicyException was added.
    pub fn has_exceptions(&self) -> bool {
        !self.exceptions.is_empty()
    }

    /// Whether its outcome can change with time alone.
    pub fn reads_clock(&self) -> bool {
        self.expressions().any(|it| it.uses.clock)
    }

    /// The field of the first expression whose text has this word.
    pub fn field_with(&self, word: &str) -> Option<&str> {
        let found = self.expressions().find(|it| it.text.contains(word));
        found.map(|it| it.field.as_str())
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let of_exceptions = self.exceptions.iter().flat_map(|it| &it.conditions);
        self.own_expressions().chain(of_exceptions)
    }

    fn own_expressions(&self) -> impl Iterator<Item = &Expression> {
        let validations = self.validations.iter();
        (self.conditions.iter())
            .chain(self.variables.iter().map(|variable| &variable.expression))
            .chain(
                validations
                    .flat_map(|it| [&it.predicate].into_iter().chain(&it.message_expression)),
            )
            .chain(&self.annotations)
    }
}

fn check<'a>(mut expressions: impl Iterator<Item = &'a Expression>) -> Result<(), Error> {
    expressions
        .find_map(Expression::compile_error)
        .map_or(Ok(()), Err)
}
