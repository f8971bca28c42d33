//! An expression as the evaluator runs it: names, macros and overloads are resolved.

use serde_json::Value as Json;

use crate::budget::Budget;
use crate::fault::{Fault, Result};
use crate::kind::Kind;
use crate::lookup::Resource;
use crate::operators::Operator;
use crate::overload::Overload;
use crate::value::Value;

/// A byte offset in an expression's text.
pub(crate) type Offset = u32;

pub(crate) enum Node {
    Scalar(Value<'static>),
    Bytes(Box<[u8]>),
    /// A string, or a list or map of constants.
    Json(Json),
    Input(Input),
    /// One of the template's variables, by index.
    Variable(usize),
    /// A bare `variables`: a map of the first so many.
    Variables(usize),
    /// A macro's variable, counted outwards from the innermost.
    Local(usize),
    Select(Box<Node>, Box<str>),
    Has(Box<Node>, Box<str>),
    /// A variable is always present, but asking evaluates it, which can fail.
    HasVariable(Box<Node>),
    Index {
        operands: Box<[Node; 2]>,
        optional: bool,
    },
    /// `dyn` around a path. A path that continues after it starts anew.
    Dyn(Box<Node>),
    Not(Box<Node>),
    Negate(Box<Node>),
    /// A chain of `&&`, which `false` decides, or of `||`, which `true` decides.
    Logic {
        decisive: bool,
        terms: Vec<Node>,
    },
    Conditional(Box<[Node; 3]>),
    Binary(Operator, Box<[Node; 2]>, Offset),
    /// `or` and `orValue`, which evaluate their argument only for an empty optional.
    Fallback {
        operands: Box<[Node; 2]>,
        unwrap: bool,
    },
    /// `optMap` and `optFlatMap`.
    MapOptional {
        operands: Box<[Node; 2]>,
        wrap: bool,
    },
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    Call(Box<Call>),
    Loop(Box<Loop>),
    /// `cel.bind`: a value, and the body in which it has a name.
    Bind(Box<[Node; 2]>),
    Lookup(Box<Lookup>),
}

/// `resource.Get` or `resource.List`.
pub(crate) struct Lookup {
    pub resource: Resource,
    pub is_list: bool,
    /// The namespace, and then the name or any labels.
    pub args: Vec<Node>,
}

#[derive(Clone, Copy)]
pub(crate) enum Input {
    Object,
    OldObject,
    AnyObject,
    NamespaceObject,
    Request,
    Constraint,
    Parameters,
    /// The parameter object of a ValidatingAdmissionPolicy.
    Params,
    /// What Kyverno's PolicyExceptions allow.
    Exceptions,
}

/// An item of a list literal or a value of a map literal.
pub(crate) struct Element {
    pub node: Node,
    /// Written with `?`: an optional that is left out when empty.
    pub optional: bool,
}

pub(crate) struct Call {
    pub name: &'static str,
    /// The overloads that the arguments' static types allow.
    pub overloads: Vec<&'static Overload>,
    /// The receiver, if any, comes first.
    pub args: Vec<Node>,
    pub at: Offset,
}

pub(crate) struct Loop {
    pub fold: Fold,
    pub range: Node,
    /// Binds index and item, or key and value, where the plain form binds the item or the key.
    pub two_variables: bool,
    pub filter: Option<Node>,
    pub body: Node,
    /// The work of one pass: the number of nodes in the filter and the body.
    pub work: usize,
    pub at: Offset,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fold {
    All,
    Exists,
    ExistsOne,
    List,
    Map,
    MapEntries,
    SortBy,
}

/// A node with its static type.
pub(crate) struct Typed {
    pub node: Node,
    pub kind: Kind,
}

impl Node {
    pub fn typed(self, kind: Kind) -> Typed {
        Typed { node: self, kind }
    }
}

impl Call {
    #[inline]
    pub fn invoke<'a>(&self, budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
        budget.step(1, 0)?;
        budget.scan(args.iter().map(|arg| arg.byte_len()).sum())?;
        for overload in &self.overloads {
            let mut pairs = overload.params.iter().zip(args);
            if pairs.all(|(param, arg)| param.fits(arg.kind())) {
                return (overload.run)(budget, args);
            }
        }
        Err(self.mismatch(args))
    }

    #[cold]
    fn mismatch(&self, args: &[Value]) -> Fault {
        let name = self.name;
        match name {
            "startsWith" | "endsWith" | "contains" | "matches" => Fault::no_overload(),
            "size" => Fault::new("no such overload: size"),
            _ => {
                let kinds = Kind::list(args.iter().map(|arg| arg.kind()));
                Fault::new(format!("no such overload: {name}({kinds})"))
            }
        }
    }
}
