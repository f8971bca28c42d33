//! One case of the specification, restated as something that a template can evaluate.

use anyhow::{Context, Result, bail};
use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr};

use crate::textproto::Node;

/// A result of the specification.
pub enum Value {
    /// The name of the type, and the value as `%s` prints it.
    Scalar(&'static str, String),
    Str(String),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

pub struct Case {
    /// The case's expression, inside macros that bind its variables.
    pub expression: String,
    /// None if the case expects an error.
    pub expected: Option<Value>,
    /// Whether the specification runs its type checker on the expression.
    pub checked: bool,
}

/// Why no template can hold the case, if that is so.
pub fn obstacle(test: &Node) -> Result<Option<&'static str>> {
    let ast = cel::Env::default()
        .parser()
        .parse(test.get("expr")?.text()?);
    if test.holds("object_value") || ast.is_ok_and(|ast| builds_message(&ast)) {
        return Ok(Some("need protobuf messages"));
    }
    for binding in test.all("bindings") {
        let name = binding.get("key")?.text()?;
        if name.contains('.') || matches!(name, "true" | "false" | "null") {
            return Ok(Some("declare a variable whose name is dotted or a keyword"));
        }
    }
    Ok(None)
}

fn builds_message(ast: &IdedExpr) -> bool {
    match &ast.expr {
        Expr::Struct(_) => true,
        Expr::Select(select) => builds_message(&select.operand),
        Expr::Call(call) => (call.target.as_deref().into_iter())
            .chain(&call.args)
            .any(builds_message),
        Expr::List(list) => list.elements.iter().any(builds_message),
        Expr::Map(map) => map.entries.iter().any(|entry| match &entry.expr {
            EntryExpr::MapEntry(entry) => {
                builds_message(&entry.key) || builds_message(&entry.value)
            }
            EntryExpr::StructField(_) => true,
        }),
        _ => false,
    }
}

impl Case {
    pub fn read(test: &Node) -> Result<Self> {
        let mut case = Self {
            expression: test.get("expr")?.text()?.to_owned(),
            // A case that states no result expects `true`.
            expected: Some(Value::Scalar("bool", "true".into())),
            checked: true,
        };
        for (field, node) in &test.fields {
            match field.as_str() {
                "value" => case.expected = Some(Value::read(node)?),
                "eval_error" => case.expected = None,
                "disable_check" => case.checked = !node.text()?.parse::<bool>()?,
                "bindings" => {
                    let name = node.get("key")?.text()?;
                    let value = Value::read(node.get("value")?.get("value")?)?.literal();
                    case.expression = format!("[{value}].map({name}, {}\n)[0]", case.expression);
                }
                "name" | "description" | "expr" | "type_env" => {}
                other => bail!("the field {other} is not understood"),
            }
        }
        Ok(case)
    }
}

impl Value {
    fn read(value: &Node) -> Result<Self> {
        let (kind, node) = value.fields.first().context("a value is empty")?;
        let scalar = |kind| Ok(Self::Scalar(kind, node.text()?.to_owned()));
        let entry = |entry: &Node| {
            Ok((
                Self::read(entry.get("key")?)?,
                Self::read(entry.get("value")?)?,
            ))
        };
        match kind.as_str() {
            "null_value" => Ok(Self::Scalar("null_type", "null".into())),
            "bool_value" => scalar("bool"),
            "int64_value" => scalar("int"),
            "uint64_value" => scalar("uint"),
            "double_value" => scalar("double"),
            "type_value" => scalar("type"),
            "string_value" => Ok(Self::Str(node.text()?.to_owned())),
            "bytes_value" => Ok(Self::Bytes(node.bytes.clone())),
            "list_value" => (node.all("values").map(Self::read))
                .collect::<Result<_>>()
                .map(Self::List),
            "map_value" => (node.all("entries").map(entry))
                .collect::<Result<_>>()
                .map(Self::Map),
            other => bail!("a {other} is not understood"),
        }
    }

    fn literal(&self) -> String {
        match self {
            Self::Scalar(kind @ ("int" | "uint" | "double"), text) => format!("{kind}('{text}')"),
            Self::Scalar(_, text) => text.clone(),
            Self::Str(text) => format!("string({})", Self::Bytes(text.clone().into()).literal()),
            Self::Bytes(bytes) => format!("b'{}'", hex(bytes, r"\x")),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::literal).collect();
                format!("[{}]", items.join(", "))
            }
            Self::Map(entries) => {
                let entry = |(k, v): &(Self, Self)| format!("{}: {}", k.literal(), v.literal());
                let entries: Vec<_> = entries.iter().map(entry).collect();
                format!("{{{}}}", entries.join(", "))
            }
        }
    }

    /// Adds the probes that tell this value from any other, for the result at `path`. They print
    /// types and bytes, so that no verdict rests on the evaluator's own `==`.
    pub fn probes(&self, path: &str, probes: &mut Vec<Probe>) {
        let (kind, clause, operand, text) = match self {
            Self::Scalar(kind, text) => (*kind, "%s", path.to_owned(), text.clone()),
            Self::Str(text) => ("string", "%x", path.to_owned(), hex(text.as_bytes(), "")),
            Self::Bytes(bytes) => ("bytes", "%x", path.to_owned(), hex(bytes, "")),
            Self::List(all) => ("list", "%d", format!("size({path})"), all.len().to_string()),
            Self::Map(all) => ("map", "%d", format!("size({path})"), all.len().to_string()),
        };
        probes.push(Probe {
            expression: format!("'%s:{clause}'.format([type({path}), {operand}])"),
            expected: format!("{kind}:{text}"),
        });
        match self {
            Self::List(items) => (items.iter().enumerate())
                .for_each(|(index, item)| item.probes(&format!("{path}[{index}]"), probes)),
            Self::Map(entries) => entries.iter().for_each(|(key, value)| {
                value.probes(&format!("{path}[{}]", key.literal()), probes);
            }),
            _ => {}
        }
    }
}

/// An expression that prints one part of a result as `type:text`.
pub struct Probe {
    pub expression: String,
    pub expected: String,
}

impl Probe {
    /// A double has many spellings, so its bits are compared.
    pub fn accepts(&self, printed: &str) -> bool {
        let bits = |text: &str| Some(text.strip_prefix("double:")?.parse::<f64>().ok()?.to_bits());
        printed == self.expected || bits(printed).is_some_and(|b| Some(b) == bits(&self.expected))
    }
}

fn hex(bytes: &[u8], prefix: &str) -> String {
    bytes.iter().map(|b| format!("{prefix}{b:02x}")).collect()
}
