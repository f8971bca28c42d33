//! The operators that evaluate all their operands: their types and their results.

use crate::budget::Budget;
use crate::compare::{equal, order, position};
use crate::fault::{Fault, Result};
use crate::kind::Kind;
use crate::text::shown;
use crate::value::{Value, whole};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

use Operator::*;

const NAMES: [(Operator, &str); 12] = [
    (Equal, "_==_"),
    (NotEqual, "_!=_"),
    (Less, "_<_"),
    (LessOrEqual, "_<=_"),
    (Greater, "_>_"),
    (GreaterOrEqual, "_>=_"),
    (In, "@in"),
    (Add, "_+_"),
    (Subtract, "_-_"),
    (Multiply, "_*_"),
    (Divide, "_/_"),
    (Remainder, "_%_"),
];

impl Operator {
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    /// The type of the result, unless no values of these types are valid operands.
    pub fn result(self, left: Kind, right: Kind) -> Option<Kind> {
        use Kind::*;
        let valid = match self {
            Equal | NotEqual => left.unify(right).is_some(),
            In => matches!(right, Dyn | List | Map),
            Less | LessOrEqual | Greater | GreaterOrEqual => {
                let ordered = |kind: Kind| kind == Dyn || kind.is_ordered();
                let numbers = left.is_number() && right.is_number();
                ordered(left) && ordered(right) && (left.fits(right) || numbers)
            }
            _ => {
                let fitting = self.signatures();
                let mut fitting = fitting.filter(|row| row[0].fits(left) && row[1].fits(right));
                let first = fitting.next()?[2];
                let agreed = fitting.all(|row| row[2] == first);
                return Some(if agreed { first } else { Dyn });
            }
        };
        valid.then_some(Bool)
    }

    /// Left, right and result of each form of an arithmetic operator.
    fn signatures(self) -> impl Iterator<Item = [Kind; 3]> {
        use Kind::*;
        let (uniform, mixed): (&[Kind], &[[Kind; 3]]) = match self {
            Add => (
                &[Int, Uint, Double, Str, Bytes, List, Duration],
                &[
                    [Timestamp, Duration, Timestamp],
                    [Duration, Timestamp, Timestamp],
                ],
            ),
            Subtract => (
                &[Int, Uint, Double, Duration],
                &[
                    [Timestamp, Duration, Timestamp],
                    [Timestamp, Timestamp, Duration],
                ],
            ),
            Remainder => (&[Int, Uint], &[]),
            _ => (&[Int, Uint, Double], &[]),
        };
        let uniform = uniform.iter().map(|kind| [*kind; 3]);
        uniform.chain(mixed.iter().copied())
    }

    #[inline]
    pub fn apply<'a>(self, budget: &Budget<'a>, a: Value<'a>, b: Value<'a>) -> Result<Value<'a>> {
        let ordered = || {
            if !a.kind().is_ordered() {
                return Err(self.mismatch(a));
            }
            budget.scan(a.byte_len())?;
            order(a, b)
        };
        Ok(Value::Bool(match self {
            Equal => equal(budget, a, b)?,
            NotEqual => !equal(budget, a, b)?,
            Less => ordered()?.is_lt(),
            LessOrEqual => ordered()?.is_le(),
            Greater => ordered()?.is_gt(),
            GreaterOrEqual => ordered()?.is_ge(),
            In => match b.as_map() {
                Some(map) => budget.scan(a.byte_len()).map(|()| map.get(a).is_some())?,
                None => position(budget, b.list()?, a)?.is_some(),
            },
            _ => return self.calculate(budget, a, b),
        }))
    }

    fn calculate<'a>(self, budget: &Budget<'a>, a: Value<'a>, b: Value<'a>) -> Result<Value<'a>> {
        use Value::*;
        Ok(match (self, a, b) {
            (Add, Str(a), Str(b)) => budget.concat([a, b].into_iter())?,
            (Add, List(_) | JsonList(_), _) => match (a.list()?, b.list()?) {
                (_, tail) if tail.len() == 0 => a,
                (head, _) if head.len() == 0 => b,
                (a, b) => List(budget.slice(a.len() + b.len(), a.iter().chain(b.iter()))?),
            },
            (Add, Bytes(a), Bytes(b)) => {
                Bytes(budget.slice(a.len() + b.len(), a.iter().chain(b).copied())?)
            }
            (_, Int(a), Int(b)) => {
                let exact = self.on_integers(a.into(), b.into())?;
                // The quotient overflows, so CEL refuses the remainder too.
                let fits = i64::try_from(exact).ok();
                let fits = fits.filter(|_| (self, a, b) != (Remainder, i64::MIN, -1));
                Int(fits.ok_or_else(Fault::overflow)?)
            }
            (_, Uint(a), Uint(b)) => {
                let fits = u64::try_from(self.on_integers(a.into(), b.into())?);
                Uint(fits.map_err(|_| Fault::new("unsigned integer overflow"))?)
            }
            (Add, Double(a), Double(b)) => Double(a + b),
            (Subtract, Double(a), Double(b)) => Double(a - b),
            (Multiply, Double(a), Double(b)) => Double(a * b),
            (Divide, Double(a), Double(b)) => Double(a / b),
            (Add | Subtract, Duration(a), Duration(b)) => {
                let fits = i64::try_from(self.on_integers(a.into(), b.into())?);
                Duration(fits.map_err(|_| Fault::overflow())?)
            }
            (Add, Timestamp(time), Duration(span)) | (Add, Duration(span), Timestamp(time)) => {
                Timestamp(budget.keep(time.shifted(span.into())?)?)
            }
            (Subtract, Timestamp(time), Duration(span)) => {
                Timestamp(budget.keep(time.shifted(-i128::from(span))?)?)
            }
            (Subtract, Timestamp(a), Timestamp(b)) => Duration(a.since(b)?),
            _ => return Err(self.mismatch(a)),
        })
    }

    /// Kubernetes names the operator only when the left type has no use for it at all.
    #[cold]
    fn mismatch(self, left: Value) -> Fault {
        let has_methods = matches!(left.kind(), Kind::Str | Kind::Duration | Kind::Timestamp);
        match NAMES.iter().find(|row| row.0 == self) {
            Some((_, name)) if !has_methods && self.result(left.kind(), Kind::Dyn).is_none() => {
                Fault::new(format!("no such overload: {name}"))
            }
            _ => Fault::no_overload(),
        }
    }

    fn on_integers(self, a: i128, b: i128) -> Result<i128> {
        match self {
            Add => Ok(a + b),
            Subtract => Ok(a - b),
            Multiply => Ok(a.saturating_mul(b)),
            Divide => a
                .checked_div(b)
                .ok_or_else(|| Fault::new("division by zero")),
            _ => a
                .checked_rem(b)
                .ok_or_else(|| Fault::new("modulus by zero")),
        }
    }
}

pub(crate) fn negate(value: Value) -> Result<Value> {
    match value {
        Value::Int(int) => {
            let negated = int.checked_neg().map(Value::Int);
            negated.ok_or_else(Fault::overflow)
        }
        Value::Double(double) => Ok(Value::Double(-double)),
        Value::Duration(nanos) => nanos
            .checked_neg()
            .map(Value::Duration)
            .ok_or_else(Fault::overflow),
        _ => Err(Fault::no_overload()),
    }
}

/// A field, entry or element. Null and scalars have none, which is no error in itself.
pub(crate) fn lookup<'a>(container: Value<'a>, key: Value) -> Result<Option<Value<'a>>> {
    if let Some(map) = container.as_map() {
        return Ok(map.get(key));
    }
    let Some(list) = container.as_list() else {
        return Ok(None);
    };
    let unsupported = || Fault::new(format!("unsupported index value {} in list", shown(key)));
    let index = match key {
        Value::Int(index) => index,
        Value::Uint(index) => i64::try_from(index).map_err(|_| unsupported())?,
        Value::Double(index) => whole(index).ok_or_else(unsupported)?,
        _ => {
            let cause = format!("unsupported index type '{}' in list", key.kind());
            return Err(Fault::new(cause));
        }
    };
    Ok(usize::try_from(index)
        .ok()
        .and_then(|index| list.get(index)))
}

/// `container[key]`. Once a step of a path is optional, so are those after it.
pub(crate) fn index<'a>(
    budget: &Budget<'a>,
    container: Value<'a>,
    key: Value,
    optional: bool,
) -> Result<Value<'a>> {
    budget.scan(key.byte_len())?;
    match container {
        Value::Optional(None) => Ok(container),
        Value::Optional(Some(inner)) => budget.optional(lookup(*inner, key)?),
        _ if optional => budget.optional(lookup(container, key)?),
        _ => lookup(container, key)?.ok_or_else(|| match container.kind() {
            Kind::List => Fault::new(format!("index out of bounds: {}", shown(key))),
            _ => Fault::new(format!("no such key: {}", shown(key))),
        }),
    }
}
