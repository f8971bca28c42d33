//! What one mutator does to one object.

use serde_json::{Map, Value, json};

use super::{external::ExternalData, image::ImageParts, location::Step};
use crate::identity::text;

pub(super) struct Edit {
    pub path: Vec<Step>,
    /// The path test of each step.
    pub must_exist: Vec<Option<bool>>,
    pub change: Change,
}

pub(super) enum Change {
    Value(Value),
    /// The name of a field of `metadata`.
    FromMetadata(String),
    External(ExternalData),
    Merge(Vec<Value>),
    Prune(Vec<Value>),
    Image(ImageParts),
}

impl Edit {
    /// Tells whether the object changed. `index` marks the places that wait for this mutator's provider.
    pub fn apply(&self, object: &mut Value, index: usize) -> Result<bool, String> {
        let copied = match &self.change {
            Change::FromMetadata(field) => text(&object["metadata"][field]).to_owned(),
            _ => String::new(),
        };
        let mut walk = Walk {
            edit: self,
            index,
            copied,
            changed: false,
        };
        walk.step(object, 0)?;
        Ok(walk.changed)
    }
}

struct Walk<'a> {
    edit: &'a Edit,
    index: usize,
    copied: String,
    changed: bool,
}

/// Each step says whether it got to the end of the path. Only then are missing parents added.
type Reached = Result<bool, String>;

impl Walk<'_> {
    fn step(&mut self, at: &mut Value, depth: usize) -> Reached {
        match (&self.edit.path[depth], at) {
            (Step::Field(name), Value::Object(fields)) => self.field(fields, name, depth),
            (Step::Elements { key, value }, Value::Array(items)) => {
                self.elements(items, key, value.as_ref(), depth)
            }
            (Step::Field(name), _) => Err(format!("what should hold {name} is not a map")),
            (Step::Elements { .. }, _) => Err(format!(
                "{} is not a list",
                self.edit.path[depth - 1].name()
            )),
        }
    }

    fn allows(&self, depth: usize, exists: bool) -> bool {
        self.edit.must_exist[depth].is_none_or(|wanted| wanted == exists)
    }

    fn field(&mut self, fields: &mut Map<String, Value>, name: &str, depth: usize) -> Reached {
        let existing = fields.get_mut(name).filter(|value| !value.is_null());
        if !self.allows(depth, existing.is_some()) {
            return Ok(false);
        }
        let added = match (self.edit.path.get(depth + 1), existing) {
            (None, existing) => {
                let old = existing.as_deref();
                let new = self
                    .new_value(old)
                    .map_err(|wanted| format!("{name} is not {wanted}"))?;
                new.filter(|new| Some(new) != old)
            }
            (Some(_), Some(existing)) => return self.step(existing, depth + 1),
            (Some(next), None) => {
                let mut parent = match next {
                    Step::Field(_) => json!({}),
                    Step::Elements { .. } => json!([]),
                };
                if !self.step(&mut parent, depth + 1)? {
                    return Ok(false);
                }
                Some(parent)
            }
        };
        if let Some(added) = added {
            fields.insert(name.to_owned(), added);
            self.changed = true;
        }
        Ok(true)
    }

    fn elements(
        &mut self,
        items: &mut Vec<Value>,
        key: &str,
        value: Option<&Value>,
        depth: usize,
    ) -> Reached {
        let is_selected = |item: &Value| value.is_none() || item.get(key) == value;
        let first = items.iter().position(is_selected);
        if !self.allows(depth, first.is_some()) {
            return Ok(false);
        }
        let added = match (&self.edit.change, first, value) {
            (Change::Value(element), ..) if depth + 1 == self.edit.path.len() => match first {
                Some(first) => {
                    self.changed |= items[first] != *element;
                    items[first] = element.clone();
                    return Ok(true);
                }
                None => element.clone(),
            },
            (_, None, Some(value)) => {
                let mut element = json!({key: value});
                if !self.step(&mut element, depth + 1)? {
                    return Ok(false);
                }
                element
            }
            _ => {
                let mut selected = items.iter_mut().filter(|item| is_selected(item));
                return selected.try_fold(false, |reached, item| {
                    Ok(self.step(item, depth + 1)? || reached)
                });
            }
        };
        items.push(added);
        self.changed = true;
        Ok(true)
    }

    /// `None` leaves the field alone. The error is what the old value had to be.
    fn new_value(&self, old: Option<&Value>) -> Result<Option<Value>, &'static str> {
        let old_list = || old.map(|old| old.as_array().ok_or("a list")).transpose();
        Ok(match &self.edit.change {
            Change::Value(value) => Some(value.clone()),
            Change::FromMetadata(_) => Some(json!(self.copied)),
            Change::External(external) => {
                Some(external.placeholder(self.index, old).ok_or("a string")?)
            }
            Change::Merge(values) => Some(match old_list()?.cloned() {
                None => json!(values),
                Some(mut merged) => {
                    for value in values {
                        if !merged.contains(value) {
                            merged.push(value.clone());
                        }
                    }
                    merged.into()
                }
            }),
            Change::Prune(values) => old_list()?.map(|items| {
                let kept = items.iter().filter(|item| !values.contains(item));
                kept.cloned().collect()
            }),
            Change::Image(parts) => {
                let image = old.map_or(Some(""), Value::as_str).ok_or("a string")?;
                Some(parts.applied_to(image).into())
            }
        })
    }
}
