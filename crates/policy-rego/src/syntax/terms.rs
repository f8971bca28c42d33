//! Parsing of expressions.

use regorus::Value;

use super::{Kind, Term, parser::Parser};
use crate::{
    Error, builtins,
    error::Result,
    value::{Shape, number},
};

/// The interpreter passes at most 255 values to a call.
const MAX_OPERANDS: usize = 200;
const RELATION: u8 = 2;
/// Symbol, precedence and the builtin it stands for.
const OPERATORS: [(&str, u8, &str); 14] = [
    ("in", 1, "internal.member_2"),
    ("==", RELATION, "equal"),
    ("!=", RELATION, "neq"),
    ("<", RELATION, "lt"),
    ("<=", RELATION, "lte"),
    (">", RELATION, "gt"),
    (">=", RELATION, "gte"),
    ("|", 3, "or"),
    ("&", 4, "and"),
    ("+", 5, "plus"),
    ("-", 5, "minus"),
    ("*", 6, "mul"),
    ("/", 6, "div"),
    ("%", 6, "rem"),
];

/// What `|` means where an expression is being read.
#[derive(Clone, Copy, PartialEq)]
enum Bar {
    Union,
    EndsHead,
}

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Term> {
        self.operand(0, Bar::Union)
    }

    /// An expression, or `key, value in collection` where a comma can mean nothing else.
    pub fn expression_or_pair(&mut self) -> Result<Term> {
        let first = self.expression()?;
        if !self.sees(",") {
            return Ok(first);
        }
        let rest = self.attempt(|parser| {
            parser.advance();
            let value = parser.operand(RELATION, Bar::Union)?;
            parser.expect("in")?;
            Ok((value, parser.operand(RELATION, Bar::Union)?))
        });
        Ok(match rest {
            Ok((value, collection)) => {
                operator("internal.member_3", vec![first, value, collection])
            }
            Err(_) => first,
        })
    }

    fn operand(&mut self, precedence: u8, bar: Bar) -> Result<Term> {
        let first = self.term()?;
        self.operators(first, precedence, bar)
    }

    fn operators(&mut self, mut left: Term, lowest: u8, bar: Bar) -> Result<Term> {
        let depth = self.depth;
        while let Some((_, precedence, name)) = OPERATORS.iter().find(|(symbol, precedence, _)| {
            self.sees(symbol) && *precedence >= lowest && (*symbol != "|" || bar == Bar::Union)
        }) {
            self.descend()?;
            self.advance();
            left = operator(name, vec![left, self.operand(precedence + 1, bar)?]);
        }
        self.depth = depth;
        Ok(left)
    }

    /// An expression without operators.
    pub fn term(&mut self) -> Result<Term> {
        let depth = self.depth;
        self.descend()?;
        let mut term = self.primary()?;
        loop {
            term = self.keys(term)?;
            if !self.sees("(") || self.peek().after_space {
                break;
            }
            let path = term.path().ok_or_else(|| self.unexpected("an operator"))?;
            let arguments = self.arguments()?;
            term.kind = match (path.as_slice(), arguments.len()) {
                ([name], 0) if name == "set" => Kind::Constant(Value::new_set()),
                _ => Kind::Call(path, arguments),
            };
        }
        self.depth = depth;
        Ok(term)
    }

    pub fn arguments(&mut self) -> Result<Vec<Term>> {
        self.expect("(")?;
        let mut arguments = Vec::new();
        while !self.eat(")") {
            arguments.push(self.expression()?);
            if !self.sees(")") {
                self.expect(",")?;
            }
        }
        self.few_enough(arguments)
    }

    fn few_enough(&self, operands: Vec<Term>) -> Result<Vec<Term>> {
        if operands.len() > MAX_OPERANDS {
            let problem = format!("more than {MAX_OPERANDS} arguments or keys");
            return Err(Error::compile(self.at(), problem));
        }
        Ok(operands)
    }

    /// Any `.field` and `[key]` that touch `root`.
    pub fn keys(&mut self, root: Term) -> Result<Term> {
        let mut keys = Vec::new();
        while !self.peek().after_space {
            if self.eat(".") {
                if !self.peek().is_word() {
                    return Err(self.unexpected("a field name"));
                }
                keys.push(Term::constant(self.at(), self.advance().text));
            } else if self.eat("[") {
                keys.push(self.expression_or_pair()?);
                self.expect("]")?;
            } else {
                break;
            }
        }
        if keys.is_empty() {
            return Ok(root);
        }
        Ok(Term {
            at: root.at,
            kind: Kind::Ref(Box::new(root), self.few_enough(keys)?),
        })
    }

    pub fn identifier(&mut self) -> Result<Term> {
        let token = self.peek();
        // `contains` is also a builtin.
        if !token.is_word() || (self.sees(token.text) && token.text != "contains") {
            return Err(self.unexpected("a name or a value"));
        }
        Ok(Term::name(self.at(), self.advance().text))
    }

    fn primary(&mut self) -> Result<Term> {
        let at = self.at();
        let kind = if self.peek().text.starts_with('$') {
            self.template()?
        } else if let Some(value) = self.peek().literal.clone()
            && !self.peek().continues_template()
        {
            self.advance();
            Kind::Constant(value)
        } else if self.eat("null") {
            Kind::Constant(Value::Null)
        } else if self.sees("true") || self.sees("false") {
            Kind::Constant(Value::Bool(self.advance().text == "true"))
        } else if self.eat("-") {
            let negative = number::parse(&format!("-{}", self.peek().text));
            let negative = negative.ok_or_else(|| self.unexpected("a number"))?;
            self.advance();
            Kind::Constant(negative)
        } else if self.eat("(") {
            let inner = self.expression_or_pair()?;
            self.expect(")")?;
            inner.kind
        } else if self.eat("[") {
            self.collection(Shape::Array, "]")?
        } else if self.eat("{") {
            self.collection(Shape::Object, "}")?
        } else {
            return self.identifier();
        };
        Ok(Term { at, kind })
    }

    fn template(&mut self) -> Result<Kind> {
        if !self.template_strings {
            let problem = "a template string needs `version: v1` in the template's source";
            return Err(Error::compile(self.at(), problem));
        }
        let mut parts = Vec::new();
        loop {
            let piece = self.advance();
            let text = piece.literal.map(|text| Term::constant(piece.at, text));
            parts.extend(text.map(|text| (text, Vec::new())));
            if !piece.text.ends_with('{') {
                return Ok(Kind::Template(parts));
            }
            parts.push((self.expression_or_pair()?, self.overrides()?));
            if !self.peek().continues_template() {
                return Err(self.unexpected("`}`"));
            }
        }
    }

    fn collection(&mut self, mut shape: Shape, close: &str) -> Result<Kind> {
        let mut items = Vec::new();
        if self.eat(close) {
            return Ok(Kind::Collection(shape, items));
        }
        let mut last = self.operand(0, Bar::EndsHead)?;
        if shape == Shape::Object {
            if self.eat(":") {
                items.push(last);
                last = self.operand(0, Bar::EndsHead)?;
            } else {
                shape = Shape::Set;
            }
        }
        if !self.sees("|") {
            items.push(last);
            return self.other_items(shape, items, close);
        }
        let body = self.attempt(|parser| {
            parser.advance();
            parser.body(close)
        });
        match body {
            Ok(body) => {
                items.push(last);
                Ok(Kind::Comprehension(shape, items, body))
            }
            // Not a comprehension, unless reading `|` as a union fails as well.
            Err(error) => self
                .operators(last, 0, Bar::Union)
                .and_then(|union| {
                    items.push(union);
                    self.other_items(shape, items, close)
                })
                .map_err(|_| error),
        }
    }

    fn other_items(&mut self, shape: Shape, mut items: Vec<Term>, close: &str) -> Result<Kind> {
        while self.eat(",") && !self.sees(close) {
            items.push(self.expression()?);
            if shape == Shape::Object {
                self.expect(":")?;
                items.push(self.expression()?);
            }
        }
        self.expect(close)?;
        Ok(Kind::Collection(shape, items))
    }
}

fn operator(name: &str, operands: Vec<Term>) -> Term {
    Term {
        at: operands[0].at,
        kind: Kind::Operator(builtins::known(name), operands),
    }
}
