//! Finds lines in a Helm template.
//!
//! A template is not YAML until it is rendered, so it is read by its indentation alone.

use manifests::Step;
use serde_json::Value;

use crate::fields::{get, text};

/// The line of each `# Source:` comment in helm's output, and the file that it names.
pub fn sources(output: &str) -> Vec<(usize, String)> {
    let pairs = (2..).zip(output.lines().zip(output.lines().skip(1)));
    let source = |(number, (before, line)): (usize, (&str, &str))| {
        let file = line.strip_prefix("# Source: ").filter(|_| before == "---");
        Some((number, file?.to_owned()))
    };
    pairs.filter_map(source).collect()
}

/// The file that the last of these comments before a line names, or `""`.
pub fn source_at(sources: &[(usize, String)], line: usize) -> &str {
    let before = &sources[..sources.partition_point(|it| it.0 <= line)];
    before.last().map_or("", |it| &it.1)
}

/// The first line of the document that yields the object of this kind, after `count` others of it.
pub fn start_of(template: &str, kind: &str, count: usize) -> usize {
    let lines = Vec::from_iter(Line::all(template));
    let documents = Vec::from_iter(lines.split(|it| it.text.starts_with("---")));
    let has_kind = |document: &[Line], kind: Option<&str>| {
        let mut kinds = document.iter().filter(|it| it.indent == 0);
        let value = kinds.find_map(|it| it.value_of("kind"));
        value.is_some_and(|it| kind.map_or(it.contains("{{"), |kind| it == kind))
    };
    let start = [Some(kind), None].into_iter().find_map(|kind| {
        let alike = documents.iter().filter(|it| has_kind(it, kind));
        alike.take(count + 1).last()?.iter().find(|it| it.is_yaml())
    });
    start.map_or(1, |line| line.number)
}

/// How far a field's path could be followed in a template.
pub struct Reached<'a> {
    pub line: usize,
    /// How many steps of the path lead there.
    pub steps: usize,
    /// The text that may supply the value there: the line, a `with` above it, and the actions below it.
    pub texts: Vec<&'a str>,
}

/// Follows a path of the rendered `object` from the line on which its document starts.
pub fn reach<'a>(template: &'a str, start: usize, object: &Value, path: &[Step]) -> Reached<'a> {
    let lines = Line::all(template).skip(start.saturating_sub(1));
    let lines = Vec::from_iter(lines.take_while(|it| !it.text.starts_with("---")));
    let (mut block, mut found, mut steps) = (&lines[..], None, 0);
    for step in path {
        let name = get(object, &path[..=steps]).map_or("", |it| text(&it["name"]));
        let next = match step {
            Step::Key(key) => field(block, key),
            Step::Index(index) => item(block, *index, name),
        };
        let Some((line, inner)) = next else { break };
        (block, found, steps) = (inner, Some(line), steps + 1);
    }
    let mut texts = Vec::new();
    if let Some(line) = found {
        let above = lines.iter().find(|it| it.number + 1 == line.number);
        texts.extend(above.map(|it| it.text).filter(|it| it.contains(" with ")));
        texts.push(line.text);
    }
    texts.extend(block.iter().filter(|it| !it.is_yaml()).map(|it| it.text));
    let line = found.map_or(start, |it| it.number);
    Reached { line, steps, texts }
}

struct Line<'a> {
    number: usize,
    indent: usize,
    /// Without the indentation.
    text: &'a str,
}

impl<'a> Line<'a> {
    fn all(template: &'a str) -> impl Iterator<Item = Self> {
        (1..).zip(template.lines()).map(|(number, line)| Self {
            number,
            indent: line.len() - line.trim_start().len(),
            text: line.trim(),
        })
    }

    fn is_yaml(&self) -> bool {
        !self.text.is_empty() && !self.text.starts_with('#') && !self.text.starts_with("{{")
    }

    fn is_item(&self) -> bool {
        self.text == "-" || self.text.starts_with("- ")
    }

    /// The text after a list's dash.
    fn entry(&self) -> &'a str {
        self.text.trim_start_matches(['-', ' '])
    }

    fn column(&self) -> usize {
        self.indent + self.text.len() - self.entry().len()
    }

    fn value_of(&self, key: &str) -> Option<&'a str> {
        let quotes = ['"', '\''];
        let rest = self.entry().trim_start_matches(quotes).strip_prefix(key)?;
        let value = rest.trim_start_matches(quotes).strip_prefix(':')?;
        Some(value.trim().trim_matches(quotes))
    }
}

type Found<'l, 'a> = Option<(&'l Line<'a>, &'l [Line<'a>])>;

/// The line of a key in a mapping, and the lines of its value.
fn field<'l, 'a>(block: &'l [Line<'a>], key: &str) -> Found<'l, 'a> {
    let column = block
        .iter()
        .find(|it| it.is_yaml() && it.text != "-")?
        .column();
    let is_key = |it: &Line| it.column() == column && it.value_of(key).is_some();
    let (line, below) = block[block.iter().position(is_key)?..].split_first()?;
    let is_inside =
        |it: &&Line| !it.is_yaml() || it.indent > column || (it.indent == column && it.is_item());
    Some((line, &below[..below.iter().take_while(is_inside).count()]))
}

/// The lines of a list's item. One item in a `range` stands for all that it yields.
fn item<'l, 'a>(block: &'l [Line<'a>], index: usize, name: &str) -> Found<'l, 'a> {
    let indent = block.iter().find(|it| it.is_item())?.indent;
    let all = block.chunk_by(|_, next| !next.is_item() || next.indent != indent);
    let all = Vec::from_iter(all.filter(|it| it[0].is_item()));
    let has_name =
        |it: &&&[Line]| field(it, "name").and_then(|it| it.0.value_of("name")) == Some(name);
    let lines = *all
        .iter()
        .find(has_name)
        .or(all.get(index))
        .or(all.last())?;
    Some((&lines[0], lines))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TEMPLATE: &str = "\
{{- if .Values.on }}
apiVersion: v1
kind: Service
---
# A comment.
apiVersion: v1
kind: Pod
metadata:
  labels:
{{ include \"labels\" . | indent 4 }}
spec:
  containers:
  {{- if .Values.proxy }}
  - name: proxy
    image: proxy
  {{- end }}
  - name: app
    env:
      - name: image
    image: {{ .Values.image }}
  hostPID: true
{{- end }}
";

    #[test]
    fn a_field_is_found_by_its_indentation() {
        let object = json!({"spec": {"containers": [{"name": "app"}]}});
        assert_eq!(start_of(TEMPLATE, "Service", 0), 2);
        assert_eq!(start_of(TEMPLATE, "Pod", 3), 6);
        for (field, line, steps) in [
            ("spec.containers.0.image", 20, 4),
            ("spec.containers.0.resources", 17, 3),
            ("spec.hostPID", 21, 2),
            ("metadata.labels.team", 9, 2),
            ("status", 6, 0),
        ] {
            let step = |it: &str| it.parse().map_or(it.into(), Step::Index);
            let reached = reach(
                TEMPLATE,
                6,
                &object,
                &Vec::from_iter(field.split('.').map(step)),
            );
            assert_eq!((reached.line, reached.steps), (line, steps), "{field}");
        }
    }
}
