//! Reads and checks an Assign, AssignMetadata, ModifySet or AssignImage.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    edit::{Change, Edit},
    external::{DataSource, ExternalData},
    image::ImageParts,
    location::{self, Step},
    template::{applied_kinds, checked_name},
};
use crate::{Gvk, LoadError, error::read, identity::text, object_match::Match};

const LOCATION: &str = "spec.location";
const ASSIGN: &str = "spec.parameters.assign";

/// The occasions on which a mutator runs, as bits.
const CREATE: u8 = 1;
const UPDATE: u8 = 2;
const EXPANSION: u8 = 4;

/// One of Gatekeeper's four mutators.
pub struct Mutator {
    /// `Kind/name`.
    pub(super) id: Arc<str>,
    /// The occasions for each kind. `None` for AssignMetadata, which always applies.
    pub(super) kinds: Option<BTreeMap<Gvk, u8>>,
    pub(super) criteria: Match,
    pub(super) edit: Edit,
}

impl Mutator {
    /// Checks a mutator of any kind and served version.
    pub fn load(document: &Value) -> Result<Self, LoadError> {
        let kind = text(&document["kind"]);
        let id = format!("{kind}/{}", checked_name(document)?).into();
        let path = location::parse(&read::<String>(document, LOCATION)?)
            .map_err(|problem| LoadError::invalid(LOCATION, problem))?;
        let change = match kind {
            "Assign" | "AssignMetadata" => assignment(document)?,
            "ModifySet" => set_change(document)?,
            "AssignImage" => Change::Image(ImageParts::load(document)?),
            _ => {
                return Err(LoadError::invalid(
                    "kind",
                    format!("{kind:?} is no mutator"),
                ));
            }
        };
        let (kinds, must_exist) = if kind == "AssignMetadata" {
            check_metadata_edit(&path, &change)?;
            (None, vec![None, None, Some(false)])
        } else {
            check_edit(&path, &change)?;
            (Some(occasions(document)?), path_tests(document, &path)?)
        };
        Ok(Self {
            id,
            kinds,
            criteria: criteria(document)?,
            edit: Edit {
                path,
                must_exist,
                change,
            },
        })
    }

    /// Tells whether the mutator asks a provider.
    pub fn uses_external_data(&self) -> bool {
        matches!(self.edit.change, Change::External(_))
    }

    /// Tells whether the mutator's match reads the Namespace that an object is in.
    pub fn reads_namespace(&self) -> bool {
        self.criteria.selects_namespaces()
    }

    pub(super) fn may_apply(&self, gvk: &Gvk) -> bool {
        let expands = |occasions: &u8| occasions & EXPANSION != 0;
        (self.kinds.as_ref()).is_none_or(|kinds| kinds.get(gvk).is_some_and(expands))
            && self.criteria.covers_kind(&gvk.group, &gvk.kind)
    }
}

/// An expansion is no request, so only an entry of `applyTo` that covers every operation takes part.
fn occasions(document: &Value) -> Result<BTreeMap<Gvk, u8>, LoadError> {
    let mut kinds = BTreeMap::new();
    for (index, kind) in applied_kinds(document)? {
        let operations = &document["spec"]["applyTo"][index]["operations"];
        let listed = Option::<Vec<&str>>::deserialize(operations).map(Option::unwrap_or_default);
        *kinds.entry(kind).or_default() |= match listed.as_deref() {
            Ok([] | ["*"] | ["CREATE", "UPDATE"] | ["UPDATE", "CREATE"]) => {
                CREATE | UPDATE | EXPANSION
            }
            Ok(["CREATE"]) => CREATE,
            Ok(["UPDATE"]) => UPDATE,
            _ => {
                let field = format!("spec.applyTo[{index}].operations");
                return Err(LoadError::invalid(
                    field,
                    "it must list CREATE, UPDATE or both, or else only `*`",
                ));
            }
        };
    }
    Ok(kinds)
}

fn criteria(document: &Value) -> Result<Match, LoadError> {
    let mut fields: Map<String, Value> = read(document, "spec.match")?;
    fields.retain(|_, value| !value.is_null());
    let source = fields.get("source").map_or("", text);
    if !["", "All", "Original", "Generated"].contains(&source) {
        return Err(LoadError::invalid(
            "spec.match.source",
            format!("{source:?} is not All, Original or Generated"),
        ));
    }
    Match::load(&json!({"spec": {"match": fields}}))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Assignment {
    value: Option<Value>,
    from_metadata: Option<FromMetadata>,
    external_data: Option<ExternalData>,
}

#[derive(Deserialize)]
struct FromMetadata {
    field: String,
}

fn assignment(document: &Value) -> Result<Change, LoadError> {
    let assign: Assignment = read(document, ASSIGN)?;
    match (assign.value, assign.from_metadata, assign.external_data) {
        (Some(value), None, None) => Ok(Change::Value(value)),
        (None, Some(FromMetadata { field }), None) => match field.as_str() {
            "name" | "namespace" => Ok(Change::FromMetadata(field)),
            _ => Err(LoadError::invalid(
                format!("{ASSIGN}.fromMetadata.field"),
                format!("{field:?} is not name or namespace"),
            )),
        },
        (None, None, Some(external)) => {
            external.check(&format!("{ASSIGN}.externalData"))?;
            Ok(Change::External(external))
        }
        _ => Err(LoadError::invalid(
            ASSIGN,
            "it must have exactly one of value, fromMetadata and externalData",
        )),
    }
}

fn set_change(document: &Value) -> Result<Change, LoadError> {
    const OPERATION: &str = "spec.parameters.operation";
    let values = read(document, "spec.parameters.values.fromList")?;
    match read::<String>(document, OPERATION)?.as_str() {
        "" | "merge" => Ok(Change::Merge(values)),
        "prune" => Ok(Change::Prune(values)),
        other => Err(LoadError::invalid(
            OPERATION,
            format!("{other:?} is not merge or prune"),
        )),
    }
}

fn check_metadata_edit(path: &[Step], change: &Change) -> Result<(), LoadError> {
    if !matches!(path, [Step::Field(root), Step::Field(map), Step::Field(_)]
        if root == "metadata" && (map == "labels" || map == "annotations"))
    {
        return Err(LoadError::invalid(
            LOCATION,
            "it must be metadata.labels.KEY or metadata.annotations.KEY, with quotes around a key that has dots",
        ));
    }
    match change {
        Change::Value(value) if !value.is_string() => Err(LoadError::invalid(
            format!("{ASSIGN}.value"),
            "it must be a string",
        )),
        Change::External(external) if external.data_source != DataSource::Username => {
            Err(LoadError::invalid(
                format!("{ASSIGN}.externalData.dataSource"),
                "it must be Username",
            ))
        }
        _ => Ok(()),
    }
}

fn check_edit(path: &[Step], change: &Change) -> Result<(), LoadError> {
    let invalid = |problem: &str| Err(LoadError::invalid(LOCATION, problem));
    match (path, change) {
        ([Step::Field(root), ..], _) if root == "metadata" => {
            invalid("only AssignMetadata may change metadata")
        }
        ([.., Step::Elements { value: None, .. }], _) => invalid("it cannot end in `*`"),
        ([.., Step::Elements { key, value }], Change::Value(element)) => {
            match element.get(key) == value.as_ref() {
                true => Ok(()),
                false => Err(LoadError::invalid(
                    format!("{ASSIGN}.value"),
                    format!("it must be a map whose {key} is that of the location"),
                )),
            }
        }
        ([.., Step::Elements { .. }], _) => {
            invalid("only an Assign with a value may end in an element of a list")
        }
        (_, Change::Merge(_) | Change::Prune(_)) => Ok(()),
        ([.., Step::Elements { key, .. }, Step::Field(last)], _) if key == last => {
            invalid("it would change the key of a list's element")
        }
        _ => Ok(()),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PathTest {
    sub_path: String,
    condition: Condition,
}

#[derive(PartialEq, Deserialize)]
enum Condition {
    MustExist,
    MustNotExist,
}

fn path_tests(document: &Value, path: &[Step]) -> Result<Vec<Option<bool>>, LoadError> {
    const FIELD: &str = "spec.parameters.pathTests";
    let mut must_exist = vec![None; path.len()];
    for (index, test) in read::<Vec<PathTest>>(document, FIELD)?.iter().enumerate() {
        let invalid =
            |problem: &str| LoadError::invalid(format!("{FIELD}[{index}].subPath"), problem);
        let steps = location::parse(&test.sub_path).map_err(|problem| invalid(&problem))?;
        if !path.starts_with(&steps) {
            return Err(invalid("the location does not start with it"));
        }
        let wanted = test.condition == Condition::MustExist;
        if must_exist[steps.len() - 1].replace(wanted) == Some(!wanted) {
            return Err(invalid("it is both MustExist and MustNotExist"));
        }
        if wanted && must_exist[..steps.len()].contains(&Some(false)) {
            return Err(invalid("it is MustExist below a path that is MustNotExist"));
        }
    }
    Ok(must_exist)
}
