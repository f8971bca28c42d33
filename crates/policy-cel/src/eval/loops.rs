//! Runs the comprehension macros.

use std::ops::ControlFlow::{self, Break, Continue};

use super::{LIST_COST, Machine, Scope};
use crate::compare::equal;
use crate::fault::{Fault, Result};
use crate::functions::sort_by_keys;
use crate::kind::Kind;
use crate::text::shown;
use crate::tree::{Fold, Loop};
use crate::value::Value;

/// One pass of a loop that got through its filter.
struct Pass<'a> {
    /// The value of the first variable.
    first: Value<'a>,
    body: Result<Value<'a>>,
}

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn run_loop(&mut self, spec: &'a Loop, scope: &Scope<'_, 'a>) -> Result<Value<'a>> {
        let range = self.eval(&spec.range, scope)?;
        match spec.fold {
            Fold::All => self.quantify(false, spec, range, scope),
            Fold::Exists => self.quantify(true, spec, range, scope),
            Fold::ExistsOne => {
                let mut count = 0;
                self.each(spec, range, scope, |_, pass| {
                    count += usize::from(pass.body?.bool()?);
                    Ok(Continue(()))
                })?;
                Ok(Value::Bool(count == 1))
            }
            Fold::List => self.collect(|this| {
                this.each(spec, range, scope, |this, pass| {
                    this.budget.charge(LIST_COST + 1);
                    this.pending.push(pass.body?);
                    Ok(Continue(()))
                })
            }),
            Fold::SortBy => {
                range.list()?;
                sort_by_keys(self.entries(spec, range, scope)?, &self.budget)
            }
            Fold::Map | Fold::MapEntries => {
                let entries = self.entries(spec, range, scope)?;
                self.unique_map(entries)
            }
        }
    }

    /// `all` and `exists`: a decisive element absorbs the errors of the others.
    fn quantify(
        &mut self,
        decisive: bool,
        spec: &'a Loop,
        range: Value<'a>,
        scope: &Scope<'_, 'a>,
    ) -> Result<Value<'a>> {
        let mut verdict = Ok(Value::Bool(!decisive));
        self.each(spec, range, scope, |this, pass| {
            this.budget.charge(2 + u64::from(decisive));
            match pass.body.and_then(Value::bool) {
                Ok(truth) if truth == decisive => {
                    verdict = Ok(Value::Bool(decisive));
                    return Ok(Break(()));
                }
                Err(stopped @ Fault::Stopped(_)) => return Err(stopped),
                Err(error) if verdict.is_ok() => verdict = Err(error),
                _ => {}
            }
            Ok(Continue(()))
        })?;
        verdict
    }

    /// The keys and values that the passes of a loop yield.
    fn entries(
        &mut self,
        spec: &'a Loop,
        range: Value<'a>,
        scope: &Scope<'_, 'a>,
    ) -> Result<Vec<(Value<'a>, Value<'a>)>> {
        let mut entries = Vec::new();
        self.each(spec, range, scope, |this, Pass { first, body }| {
            let (budget, body) = (&this.budget, body?);
            match spec.fold {
                Fold::SortBy => budget.push(&mut entries, (body, first))?,
                Fold::Map => budget.push(&mut entries, (first, body))?,
                _ => {
                    let map = body.as_map().ok_or_else(Fault::no_overload)?;
                    map.iter().try_for_each(|e| budget.push(&mut entries, e))?;
                }
            }
            Ok(Continue(()))
        })?;
        Ok(entries)
    }

    fn unique_map(&self, mut entries: Vec<(Value<'a>, Value<'a>)>) -> Result<Value<'a>> {
        self.budget.sort(&mut entries)?;
        for pair in entries.windows(2) {
            if equal(&self.budget, pair[0].0, pair[1].0)? {
                let cause = format!("insert failed: key {} already exists", shown(pair[0].0));
                return Err(Fault::new(cause));
            }
        }
        self.budget.map(entries)
    }

    #[inline]
    fn each(
        &mut self,
        spec: &'a Loop,
        range: Value<'a>,
        scope: &Scope<'_, 'a>,
        mut take: impl FnMut(&mut Self, Pass<'a>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        // As in Kubernetes, a loop goes on after an error. It reports the last error of a filter,
        // or else the first of the body.
        let mut failure = None;
        let mut visit = |this: &mut Self, first: Value<'a>, second: Value<'a>| {
            this.budget.step(1, spec.work)?;
            let one = scope.with(first);
            let two = one.with(second);
            let scope = if spec.two_variables { &two } else { &one };
            let admitted = spec.filter.as_ref().map(|filter| this.test(filter, scope));
            let (in_filter, flow) = match admitted {
                Some(Ok(false)) => return Ok(Continue(())),
                Some(Err(fault)) => (true, Err(fault)),
                Some(Ok(true)) | None => {
                    let body = this.eval(&spec.body, scope);
                    (
                        spec.fold == Fold::ExistsOne,
                        take(this, Pass { first, body }),
                    )
                }
            };
            match flow {
                Err(error @ Fault::Error(_)) if in_filter || failure.is_none() => {
                    failure = Some(error);
                }
                Err(Fault::Error(_)) => {}
                other => return other,
            }
            Ok(Continue(()))
        };
        if let Some(list) = range.as_list() {
            for (index, item) in list.iter().enumerate() {
                let first = if spec.two_variables {
                    index.into()
                } else {
                    item
                };
                if let Break(()) = visit(self, first, item)? {
                    break;
                }
            }
        } else if let Some(map) = range.as_map() {
            for (key, value) in map.iter() {
                if let Break(()) = visit(self, key, value)? {
                    break;
                }
            }
        } else {
            let fault = not_iterable(range.kind(), spec.two_variables);
            return Err(self.blame_params(fault, std::slice::from_ref(&spec.range)));
        }
        failure.map_or(Ok(()), Err)
    }
}

/// Gatekeeper's message names the Go type.
fn not_iterable(kind: Kind, two_variables: bool) -> Fault {
    let name = match kind {
        Kind::Null => "types.Null",
        Kind::Bool => "types.Bool",
        Kind::Int => "types.Int",
        Kind::Double => "types.Double",
        Kind::Str => "types.String",
        other => other.name(),
    };
    if two_variables {
        return Fault::new(format!("unsupported comprehension range type: {name}"));
    }
    Fault::new(format!("got '{name}', expected iterable type"))
}
