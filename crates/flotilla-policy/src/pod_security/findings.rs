//! The fields for which one control fails a Pod, and the violation that they make.

use std::{borrow::Cow, collections::HashMap, fmt::Write, sync::Arc};

use serde::Serialize;

use super::{pod::Part, standard::Standard};
use crate::{
    field_path::FieldPath,
    verdict::{Enforcement, Message},
};

type Text = Cow<'static, str>;

struct Finding<'a> {
    part: Part<'a>,
    /// The path from the part.
    field: Text,
    /// What is wrong, as the rest of a sentence whose subject is the field.
    fault: Text,
}

#[derive(Default)]
pub struct Findings<'a>(Vec<Finding<'a>>);

/// A violation's `details`.
#[derive(Serialize)]
struct Details<'a> {
    control: &'a str,
    version: String,
    containers: Vec<&'a str>,
    /// Paths from the object's root.
    fields: Vec<String>,
}

impl<'a> Findings<'a> {
    pub fn add(&mut self, part: Part<'a>, field: impl Into<Text>, fault: impl Into<Text>) {
        let (field, fault) = (field.into(), fault.into());
        self.0.push(Finding { part, field, fault });
    }

    /// Adds a field that must not have this value.
    pub fn add_value(&mut self, part: Part<'a>, field: impl Into<Text>, value: &str) {
        self.add(part, field, format!("is {value:?}"));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first of the fields.
    pub fn field(&self, prefix: &str) -> Option<Arc<FieldPath>> {
        Some(Arc::new(FieldPath::parse(&self.0.first()?.path(prefix))))
    }

    /// `prefix` leads from the object's root to its Pod.
    pub fn message(
        &self,
        control: &str,
        standard: Standard,
        prefix: &str,
        enforcement: &Arc<Enforcement>,
    ) -> Message {
        let containers = self.0.iter().filter_map(|finding| match finding.part {
            Part::Container(.., name) => Some(name),
            _ => None,
        });
        let mut details = Details {
            control,
            version: standard.version.to_string(),
            containers: containers.collect(),
            fields: self.0.iter().map(|it| it.path(prefix)).collect(),
        };
        details.containers.dedup();
        Message {
            text: self.text(control),
            details: serde_json::to_string(&details).expect("it has only strings"),
            enforcement: enforcement.clone(),
            is_error: false,
        }
    }

    /// One clause for each fault, with all the containers or volumes that have it.
    fn text(&self, control: &str) -> String {
        let mut clauses: Vec<(&Finding, &str, Vec<&str>)> = Vec::new();
        let mut places = HashMap::<_, _, foldhash::fast::RandomState>::default();
        for finding in &self.0 {
            let (noun, name) = match finding.part {
                Part::Metadata | Part::Spec => ("the Pod", None),
                Part::Container(.., name) => ("container", Some(name)),
                Part::Volume(_, name) => ("volume", Some(name)),
            };
            let place = places.entry((noun, &finding.field, &finding.fault));
            let place = *place.or_insert_with(|| {
                clauses.push((finding, noun, Vec::new()));
                clauses.len() - 1
            });
            clauses[place].2.extend(name);
        }
        let mut text = control.to_owned();
        for (index, (Finding { field, fault, .. }, noun, names)) in clauses.iter().enumerate() {
            let mark = if index == 0 { ':' } else { ';' };
            let plural = if names.len() > 1 { "s" } else { "" };
            let _ = write!(text, "{mark} {field} {fault} for {noun}{plural}");
            for (index, name) in names.iter().enumerate() {
                text.extend([if index == 0 { " " } else { ", " }, name]);
            }
        }
        text
    }
}

impl Finding<'_> {
    fn path(&self, prefix: &str) -> String {
        let field = &self.field;
        match self.part {
            Part::Metadata => format!("{prefix}metadata.{field}"),
            Part::Spec => format!("{prefix}spec.{field}"),
            Part::Container(list, index, _) => format!("{prefix}spec.{list}[{index}].{field}"),
            Part::Volume(index, _) => format!("{prefix}spec.volumes[{index}].{field}"),
        }
    }
}
