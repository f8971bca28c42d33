//! Expressions of the core, and their text.

use regorus::Value;

use super::{Operation, Site, input_key};
use crate::{
    Location,
    builtins::{Builtin, internal},
    value::{Kinds, Shape},
};

/// regorus's parser limits the length of a path, and a long one is quicker as a call anyway.
const MAX_WRITTEN_KEYS: usize = 5;

/// The root of a path into the inventory, which is asked for only as far as the path reaches.
pub const INVENTORY: &str = "";

#[derive(Clone)]
pub struct Expression {
    pub form: Form,
    pub kinds: Kinds,
    /// How deeply its text nests.
    pub depth: usize,
}

#[derive(Clone)]
pub enum Form {
    Constant(Value),
    /// A variable of the core, which unlike the other forms is never undefined.
    Variable(String),
    Path(String, Vec<Expression>),
    /// Up to the closing bracket, so that an output argument can follow.
    OpenCall(String),
    Comparison(String),
    /// A literal, and how many of its leaves can be of any size.
    Collection(String, usize),
    Other(String),
}

impl Expression {
    pub fn new(form: Form, kinds: Kinds) -> Self {
        Self {
            form,
            kinds,
            depth: 0,
        }
    }

    pub fn constant(value: Value) -> Self {
        let kinds = Kinds::of(&value);
        Self::new(Form::Constant(value), kinds)
    }

    pub fn as_constant(&self) -> Option<&Value> {
        if let Form::Constant(value) = &self.form {
            Some(value)
        } else {
            None
        }
    }

    fn above(parts: &[Self], form: Form, kinds: Kinds) -> Self {
        Self {
            form,
            kinds,
            depth: 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0),
        }
    }
}

/// Writes expressions, registering a call site for whatever regorus must not do itself.
pub struct Writer<'a> {
    pub sites: &'a mut Vec<Site>,
    pub at: Location,
    /// Whether [`input_key::OBJECT`] and [`input_key::PARAMETERS`] are sure to match the input.
    pub shortcuts: bool,
    /// Whether the inventory is part of the input, where `with` can replace it.
    pub inventory_in_input: bool,
    /// Whether the policy prints, which shows the order in which its statements run.
    pub prints: bool,
}

impl Writer<'_> {
    pub fn site(&mut self, operation: Operation, arguments: &[String]) -> String {
        self.sites.push(Site {
            at: self.at,
            operation,
        });
        format!(
            "{}({})",
            Site::name(self.sites.len() - 1),
            arguments.join(", ")
        )
    }

    /// The text of an expression that is a whole statement.
    pub fn statement(&mut self, expression: &Expression) -> String {
        match &expression.form {
            Form::Comparison(text) => text.clone(),
            _ => self.text(expression),
        }
    }

    pub fn text(&mut self, expression: &Expression) -> String {
        match &expression.form {
            Form::Constant(value) => {
                literal(value).unwrap_or_else(|| self.site(Operation::Constant(value.clone()), &[]))
            }
            Form::Path(root, keys) if root == INVENTORY => {
                let (constants, arguments) = self.split(keys, Self::unweighed);
                self.site(Operation::Inventory(constants), &arguments)
            }
            Form::Path(root, keys) => self.written_path(root, keys).unwrap_or_else(|| {
                // regorus would take a variable in brackets for a loop, whenever it could run one.
                let (constants, mut arguments) = self.split(keys, Self::unweighed);
                arguments.insert(0, root.clone());
                self.site(Operation::Lookup(constants), &arguments)
            }),
            Form::OpenCall(text) => format!("{text})"),
            Form::Comparison(text) => format!("({text})"),
            // Repeating a part doubles the size of a value at no cost, so it has to be checked.
            Form::Collection(text, 2..) => self.weighed(text),
            Form::Variable(text) | Form::Collection(text, _) | Form::Other(text) => text.clone(),
        }
    }

    pub fn weighed(&mut self, text: &str) -> String {
        self.site(
            Operation::Builtin(&internal::WEIGH, vec![None]),
            &[text.into()],
        )
    }

    /// A path in Rego's own notation, if all its keys can be written that way.
    pub fn written_path(&self, root: &str, keys: &[Expression]) -> Option<String> {
        let written = |key: &Expression| match key.as_constant()? {
            key @ (Value::String(_) | Value::Number(_)) => Some(format!("[{}]", literal(key)?)),
            _ => None,
        };
        let keys = keys.iter().map(written).collect::<Option<Vec<_>>>()?;
        (keys.len() <= MAX_WRITTEN_KEYS && root != INVENTORY)
            .then(|| format!("{root}{}", keys.concat()))
    }

    pub fn index(
        &mut self,
        root: String,
        mut keys: Vec<Expression>,
        key: Expression,
    ) -> Expression {
        keys.push(key);
        if self.shortcuts && root == "input" {
            let names: Vec<_> = keys
                .iter()
                .map(|key| Some(&**key.as_constant()?.as_string().ok()?))
                .collect();
            let shortcut = match names[..] {
                [Some(input_key::INPUT), Some("review"), Some("object")] => Some(input_key::OBJECT),
                [Some(input_key::INPUT), Some("parameters")] => Some(input_key::PARAMETERS),
                _ => None,
            };
            if let Some(shortcut) = shortcut {
                keys = vec![Expression::constant(shortcut.into())];
            }
        }
        Expression::above(&keys.clone(), Form::Path(root, keys), Kinds::ANY)
    }

    /// The constant operands, and the text of the others.
    fn split(
        &mut self,
        operands: &[Expression],
        text: fn(&mut Self, &Expression) -> String,
    ) -> (Vec<Option<Value>>, Vec<String>) {
        let constants = operands.iter().map(|it| it.as_constant().cloned());
        let others = operands.iter().filter(|it| it.as_constant().is_none());
        (
            constants.collect(),
            others.map(|it| text(self, it)).collect(),
        )
    }

    /// For a place whose result is weighed in turn.
    fn unweighed(&mut self, expression: &Expression) -> String {
        match &expression.form {
            Form::Collection(text, _) => text.clone(),
            _ => self.text(expression),
        }
    }

    pub fn builtin(&mut self, builtin: &'static Builtin, operands: &[Expression]) -> Expression {
        let form = if let Some(symbol) = builtin.comparison() {
            let (left, right) = (self.unweighed(&operands[0]), self.unweighed(&operands[1]));
            Form::Comparison(format!("{left} {symbol} {right}"))
        } else {
            let (constants, arguments) = match builtin.selects() {
                true => self.split(operands, Self::text),
                false => self.split(operands, Self::unweighed),
            };
            Form::Other(self.site(Operation::Builtin(builtin, constants), &arguments))
        };
        Expression::above(operands, form, builtin.result)
    }

    pub fn function(&mut self, name: &str, operands: &[Expression]) -> Expression {
        let arguments: Vec<_> = operands.iter().map(|operand| self.text(operand)).collect();
        Expression::above(
            operands,
            Form::OpenCall(format!("{name}({}", arguments.join(", "))),
            Kinds::ANY,
        )
    }

    pub fn collection(&mut self, shape: Shape, items: &[Expression]) -> Expression {
        let leaves = items.iter().map(|item| match item.form {
            Form::Collection(_, leaves) => leaves,
            Form::Constant(_) => 0,
            _ => usize::from(item.kinds.overlaps(Kinds::UNBOUNDED)),
        });
        let leaves = leaves.sum();
        let texts: Vec<_> = items.iter().map(|item| self.unweighed(item)).collect();
        let text = bracket(shape, &join(shape, &texts));
        Expression::above(
            items,
            Form::Collection(text, leaves),
            Kinds::of_shape(shape),
        )
    }
}

pub fn join(shape: Shape, items: &[String]) -> String {
    match shape {
        Shape::Object => items
            .chunks(2)
            .map(|pair| pair.join(": "))
            .collect::<Vec<_>>()
            .join(", "),
        _ => items.join(", "),
    }
}

pub fn bracket(shape: Shape, inside: &str) -> String {
    if shape == Shape::Array {
        format!("[{inside}]")
    } else {
        format!("{{{inside}}}")
    }
}

/// The text of a constant that needs no escaping and that regorus reads exactly.
fn literal(value: &Value) -> Option<String> {
    let plain = |byte: u8| matches!(byte, b' '..=b'~') && !b"\"\\#".contains(&byte);
    match value {
        Value::Null => Some("null".into()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Number(number) => number.as_u64().map(|number| number.to_string()),
        Value::String(text) if text.len() < 256 && text.bytes().all(plain) => {
            Some(format!("\"{text}\""))
        }
        Value::Array(items) if items.is_empty() => Some("[]".into()),
        Value::Object(fields) if fields.is_empty() => Some("{}".into()),
        _ => None,
    }
}
