//! Renders one template. No error quotes a value.

use go_compat::url::query_escape;
use minijinja::{
    Environment, Error, ErrorKind, UndefinedBehavior, Value, syntax::SyntaxConfig, value::ValueKind,
};

use super::{format::Format, syntax};
use crate::secret::Spec;

const MAX_SOURCE_BYTES: usize = 8 << 10;
const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// One unit pays for an instruction or for 64 bytes, so this bounds both time and memory.
const FUEL: u64 = 10_000;

/// The variables. Those of another protocol are undefined.
pub struct Values([(&'static str, Value); 10]);

impl Values {
    pub fn new(spec: &Spec, ca_bundle: &str) -> Self {
        fn of<T: Into<Value>>(value: Option<T>) -> Value {
            value.map_or(Value::UNDEFINED, Into::into)
        }
        let (s3, azure) = (spec.secret_s3.as_ref(), spec.secret_azure.as_ref());
        let url = s3.map(|s3| s3.endpoint.split_once("://").unwrap_or(("", &s3.endpoint)));
        let expiry = azure.map(|azure| azure.expiry_time_stamp.as_deref().unwrap_or_default());
        Self([
            ("bucketName", Value::from(&spec.bucket_name)),
            ("endpoint", of(s3.map(|s3| &s3.endpoint))),
            ("host", of(url.and_then(|(_, rest)| rest.split('/').next()))),
            (
                "insecure",
                of(url.map(|(scheme, _)| scheme.eq_ignore_ascii_case("http"))),
            ),
            ("region", of(s3.map(|s3| &s3.region))),
            ("accessKeyID", of(s3.map(|s3| &s3.access_key_id))),
            ("accessSecretKey", of(s3.map(|s3| &s3.access_secret_key))),
            ("accessToken", of(azure.map(|azure| &azure.access_token))),
            ("expiryTimeStamp", of(expiry)),
            ("caBundle", Value::from(ca_bundle)),
        ])
    }
}

/// The text of the Secret's key `key`, whose extension chooses the format.
pub fn render(key: &str, source: &str, values: &Values) -> Result<String, String> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(format!("is over {} KiB", MAX_SOURCE_BYTES >> 10));
    }
    let format = Format::of_key(key);
    let environment = environment(format, values).map_err(|error| error.kind().to_string())?;
    let variables = values.0.iter().map(|(name, _)| *name);
    let filters = Format::FILTERS.map(|(name, _)| name);
    let names: Vec<_> = variables.chain(filters).chain(["urlencode"]).collect();
    syntax::check(key, source, environment.syntax().clone(), &names)?;

    // The parser has seen no value, so its own words are safe to show.
    let template = environment.template_from_str(source);
    let template = template.map_err(|error| at_line(&error, error.detail()))?;
    let text = template.render(()).map_err(|error| {
        let problem = match error.kind() {
            ErrorKind::BadEscape => Some(
                "a value has characters that this format cannot hold; `| raw` takes it as it is",
            ),
            ErrorKind::UndefinedError => Some("a variable is not set for this access's protocol"),
            ErrorKind::OutOfFuel => Some("the template takes too much work or memory"),
            _ => None,
        };
        at_line(&error, problem)
    })?;
    if text.len() > MAX_OUTPUT_BYTES {
        return Err(format!("its result is over {} KiB", MAX_OUTPUT_BYTES >> 10));
    }
    Ok(text)
}

fn at_line(error: &Error, problem: Option<&str>) -> String {
    let problem = problem.map_or_else(|| error.kind().to_string(), str::to_owned);
    format!("line {}: {problem}", error.line().unwrap_or(1))
}

fn environment<'a>(format: Format, values: &Values) -> Result<Environment<'a>, Error> {
    let mut environment = Environment::empty();
    environment.set_syntax(
        SyntaxConfig::builder()
            .keep_trailing_newline(true)
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()?,
    );
    environment.set_fuel(Some(FUEL));
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_formatter(move |output, _, value| {
        let format = if value.is_safe() { Format::Raw } else { format };
        // An `if` without an `else` gives an undefined value, which prints nothing.
        match value.is_undefined() {
            true => Ok(()),
            false => Ok(output.write_str(&escaped(format, value)?)?),
        }
    });
    for (name, format) in Format::FILTERS {
        environment.add_filter(name, move |value: Value| {
            escaped(format, &value).map(Value::from_safe_string)
        });
    }
    environment.add_filter("urlencode", |value: Value| {
        let text = escaped(Format::Raw, &value);
        // Only in a query does a plus stand for a space.
        text.map(|text| query_escape(&text).replace('+', "%20"))
    });
    for (name, value) in &values.0 {
        environment.add_global(*name, value.clone());
    }
    Ok(environment)
}

fn escaped(format: Format, value: &Value) -> Result<String, Error> {
    match (value.as_str(), value.kind()) {
        (Some(text), _) => format.escape(text).ok_or(ErrorKind::BadEscape),
        (_, ValueKind::Bool) => Ok(value.is_true().to_string()),
        (_, ValueKind::Undefined) => Err(ErrorKind::UndefinedError),
        _ => Err(ErrorKind::InvalidOperation),
    }
    .map_err(Error::from)
}
