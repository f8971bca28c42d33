//! Turns `tracing` events into lines.

use std::{fmt, io::Write, sync::Arc};

use flotilla_text::printable;
use serde_json::{Value, value::RawValue};
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
    span,
};
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

use super::{Args, Format, LevelEncoder, output::Output};

const INFALLIBLE: &str = "scalars and checked JSON always encode into memory";

#[derive(Clone)]
pub(super) struct Lines {
    pub(super) encoder: Encoder,
    pub(super) output: Arc<Output>,
}

impl Lines {
    pub(super) fn new(args: &Args, sink: Box<dyn Write + Send>) -> std::io::Result<Self> {
        let encoder = Encoder {
            format: args.log_format,
            level_key: args.log_level_key.clone(),
            level_encoder: args.log_level_encoder,
        };
        let of_notices = encoder.clone();
        let output = Output::start(sink, move |count| of_notices.notice(count))?;
        Ok(Self { encoder, output })
    }
}

#[derive(Clone)]
pub(super) struct Encoder {
    pub(super) format: Format,
    level_key: String,
    level_encoder: LevelEncoder,
}

impl Encoder {
    pub(super) fn level(&self, level: Level) -> String {
        let color = match level {
            Level::ERROR => 31,
            Level::WARN => 33,
            Level::INFO => 34,
            _ => 35,
        };
        match self.level_encoder {
            LevelEncoder::Lower => level.as_str().to_ascii_lowercase(),
            LevelEncoder::Capital => level.as_str().to_owned(),
            LevelEncoder::Color => format!(
                "\x1b[{color}m{}\x1b[0m",
                level.as_str().to_ascii_lowercase()
            ),
            LevelEncoder::Capitalcolor => format!("\x1b[{color}m{level}\x1b[0m"),
        }
    }

    /// What stands before the message in a line that is written now.
    pub(super) fn head(&self, level: &str, target: &str) -> String {
        let now = jiff::Timestamp::now();
        let [key, quoted_level, target] = [&self.level_key, level, target].map(Value::from);
        let (seconds, micros) = (now.as_second(), now.subsec_microsecond());
        match self.format {
            Format::Json => {
                format!(
                    r#"{{{key}:{quoted_level},"ts":{seconds}.{micros:06},"logger":{target},"msg":"#
                )
            }
            Format::Text => format!("{now:.3} {level:5} "),
        }
    }

    /// Appends one line. Each of `fields` has its leading separator.
    pub(super) fn append<'a>(
        &self,
        line: &mut Vec<u8>,
        head: &str,
        message: &str,
        fields: impl IntoIterator<Item = &'a [u8]>,
    ) {
        line.extend_from_slice(head.as_bytes());
        match self.format {
            Format::Json => {
                serde_json::to_writer(&mut *line, message).expect(INFALLIBLE);
                fields
                    .into_iter()
                    .for_each(|encoded| line.extend_from_slice(encoded));
                line.push(b'}');
            }
            Format::Text => {
                let fields: String = fields.into_iter().map(String::from_utf8_lossy).collect();
                write!(line, "{}{}", printable(message), printable(&fields)).expect(INFALLIBLE);
            }
        }
        line.push(b'\n');
    }

    /// The line that stands where `count` others are missing.
    fn notice(&self, count: u64) -> Vec<u8> {
        let (mut line, mut fields) = (Vec::new(), Vec::new());
        encode_name(self.format, &mut fields, "dropped_lines");
        fields.extend(count.to_string().bytes());
        let head = self.head(&self.level(Level::ERROR), "ctrl_common::log");
        let message = "lines are missing here, because the log could not be written";
        self.append(&mut line, &head, message, [&*fields]);
        line
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Lines {
    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        let mut fields = Fields::new(self.encoder.format, 0);
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::new(self.encoder.format, 1000);
        for span in context
            .event_scope(event)
            .into_iter()
            .flat_map(|scope| scope.from_root())
        {
            if let Some(inherited) = span.extensions().get::<Fields>() {
                fields.encoded.extend(&inherited.encoded);
            }
        }
        event.record(&mut fields);
        let mut line = Vec::with_capacity(fields.encoded.len() + fields.message.len() + 160);
        let level = self.encoder.level(*event.metadata().level());
        let head = self.encoder.head(&level, event.metadata().target());
        (self.encoder).append(&mut line, &head, &fields.message, [&*fields.encoded]);
        self.output.line(line);
    }
}

/// Appends what stands before a field's value. Names come from the source, and need no escape.
pub(super) fn encode_name(format: Format, encoded: &mut Vec<u8>, name: &'static str) {
    match format {
        Format::Json => {
            for part in [",\"", name, "\":"] {
                encoded.extend_from_slice(part.as_bytes());
            }
        }
        Format::Text => write!(encoded, " {name}=").expect(INFALLIBLE),
    }
}

/// Fields as they will stand in the line, each with its leading separator.
struct Fields {
    format: Format,
    message: String,
    encoded: Vec<u8>,
}

impl Fields {
    fn new(format: Format, capacity: usize) -> Self {
        Self {
            format,
            message: String::new(),
            encoded: Vec::with_capacity(capacity),
        }
    }

    fn add<T: serde::Serialize + ?Sized>(&mut self, field: &Field, value: &T) {
        encode_name(self.format, &mut self.encoded, field.name());
        serde_json::to_writer(&mut self.encoded, value).expect(INFALLIBLE);
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        if field.name() == "message" && self.message.is_empty() {
            self.message = text;
        } else {
            self.add(field, &text);
        }
    }

    fn record_bytes(&mut self, field: &Field, value: &[u8]) {
        match serde_json::from_slice::<&RawValue>(value) {
            Ok(json) if !value.contains(&b'\n') && !value.contains(&b'\r') => self.add(field, json),
            _ => self.add(field, &String::from_utf8_lossy(value)),
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, &value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, &value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, &value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, &value);
    }
}
