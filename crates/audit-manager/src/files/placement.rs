//! Gives documents the namespaces and the labels that applying them would.

use std::collections::{BTreeMap, HashMap};

use audit_core::{Gap, Reason};
use policy_engine::{Gvk, NAME_LABEL, ObjectRef, gatekeeper::Constraint};
use serde_json::{Value, json};

use crate::{
    builtin_kinds,
    once::NamedObject,
    policies::{Policies, Role, Source},
};

const DEFAULT: &str = "default";
const NAMESPACE_CLAUSES: [&str; 4] = [
    "scope",
    "namespaces",
    "excludedNamespaces",
    "namespaceSelector",
];

#[derive(Default)]
pub struct Placement {
    /// That of `-n`.
    namespace: Option<String>,
    /// By group and kind, whether it is namespaced.
    scopes: HashMap<(String, String), bool>,
    /// The objects that came without a namespace, and may have one.
    placed: Vec<NamedObject>,
}

impl Placement {
    /// Places `objects`, which may hold the CRDs of each other.
    pub fn new(objects: &mut [NamedObject], namespace: Option<&str>) -> Self {
        let key = |gvk: &Gvk| (gvk.group.clone(), gvk.kind.clone());
        let in_namespaces = objects.iter().filter(|it| !it.name.namespace.is_empty());
        let mut scopes = HashMap::from_iter(in_namespaces.map(|it| (key(&it.name.gvk), true)));
        let is_crd = |it: &&NamedObject| it.name.gvk.kind == "CustomResourceDefinition";
        for crd in objects.iter().filter(is_crd).flat_map(NamedObject::parse) {
            let [group, kind] = ["/spec/group", "/spec/names/kind"].map(|path| {
                crd.pointer(path)
                    .and_then(Value::as_str)
                    .unwrap_or_default()
                    .to_owned()
            });
            scopes.insert((group, kind), crd["spec"]["scope"] != "Cluster");
        }
        let builtin = builtin_kinds::all();
        scopes.extend(builtin.map(|(group, kind, scope)| ((group.into(), kind.into()), scope)));
        let mut placement = Self {
            namespace: namespace.map(str::to_owned),
            scopes,
            placed: Vec::new(),
        };
        for object in objects {
            let lacks_namespace = object.name.namespace.is_empty();
            placement.place(object);
            if lacks_namespace && placement.is_namespaced(&object.name.gvk) != Some(false) {
                placement.placed.push(object.clone());
            }
        }
        placement
    }

    /// The namespace that an object goes to, or `""`.
    pub fn namespace_of<'a>(&'a self, object: &'a ObjectRef) -> &'a str {
        // By convention, a ClusterIssuer is an Issuer for the whole cluster.
        let rest = object.gvk.kind.strip_prefix("Cluster");
        let guess = !rest.is_some_and(|rest| rest.starts_with(char::is_uppercase));
        match (self.is_namespaced(&object.gvk), &*object.namespace) {
            (Some(false), _) => "",
            (None, "") if !guess => "",
            (_, "") => self.namespace.as_deref().unwrap_or(DEFAULT),
            (_, own) => own,
        }
    }

    fn is_namespaced(&self, gvk: &Gvk) -> Option<bool> {
        match Role::of(gvk) {
            Some(_) => Some(Source::of(gvk).is_some_and(|source| source.namespaced)),
            None => (self.scopes.get(&(gvk.group.clone(), gvk.kind.clone()))).copied(),
        }
    }

    fn place(&self, object: &mut NamedObject) {
        let (name, namespace) = (&object.name, self.namespace_of(&object.name));
        if namespace == name.namespace && !name.gvk.is_namespace() {
            return;
        }
        let Ok(mut value) = object.parse() else {
            return;
        };
        let Some(metadata) = map_at(&mut value["metadata"]) else {
            return;
        };
        match namespace {
            "" => metadata.remove("namespace"),
            _ => metadata.insert("namespace".into(), namespace.into()),
        };
        if name.gvk.is_namespace()
            && let Some(labels) = map_at(metadata.entry("labels").or_insert(Value::Null))
        {
            labels.insert(NAME_LABEL.into(), name.name.as_str().into());
        }
        *object = NamedObject::new(&value, object.raw.origin.clone());
    }

    /// A gap for each constraint that a guess may have kept from an object. With a `subject`, only
    /// that object counts.
    pub fn gaps(
        &self,
        policies: &Policies,
        objects: &[NamedObject],
        subject: Option<&ObjectRef>,
    ) -> Vec<Gap> {
        let namespace = self.namespace.as_deref().unwrap_or(DEFAULT);
        let is_target = |it: &&NamedObject| it.name.gvk.is_namespace() && it.name.name == namespace;
        let target = objects
            .iter()
            .rfind(is_target)
            .and_then(|it| it.parse().ok());
        let expansions = policies.expansions.iter();
        let parents = |it: &Constraint| {
            expansions
                .clone()
                .flat_map(|all| all.parents_for(it))
                .collect::<Vec<_>>()
        };
        let constraints = Vec::from_iter(
            policies
                .constraints
                .iter()
                .map(|(id, it)| (id, it, parents(it))),
        );
        let mut doubts = BTreeMap::new();
        for object in &self.placed {
            let (name, gvk) = (&object.name, &object.name.gvk);
            let Some(value) = object
                .parse()
                .ok()
                .filter(|_| subject.is_none_or(|it| it == name))
            else {
                continue;
            };
            let is_excluded =
                (policies.plan.settings).excludes_from_audit(gvk, &name.namespace, &name.name);
            for (id, constraint, parents) in &constraints {
                let is_child = parents.contains(gvk);
                let is_let_off = || {
                    let holder = target.as_ref().filter(|_| !name.namespace.is_empty());
                    let mismatch = constraint.mismatch(&value, holder, false);
                    mismatch.is_some_and(|it| NAMESPACE_CLAUSES.contains(&it.field))
                };
                let advice = if !is_child && !constraint.may_match(gvk, None) {
                    continue;
                } else if self.namespace.is_none()
                    && !name.namespace.is_empty()
                    && (is_excluded || constraint.depends_on_namespace(&value, is_child))
                {
                    "the result depends on the namespace; name that with -n"
                } else if self.is_namespaced(gvk).is_none() && is_let_off() {
                    "the result depends on whether its kind is namespaced; add its CRD to the files"
                } else {
                    continue;
                };
                doubts.entry((*id, advice)).or_insert((0, object)).0 += 1;
            }
        }
        let gaps = doubts.into_iter().map(|((id, advice), (count, object))| {
            let (kind, name) = (&object.name.gvk.kind, &object.name.name);
            let origin = object.raw.origin.as_ref().map(ToString::to_string);
            let example = format!("{kind} {name} ({})", origin.unwrap_or_default());
            let message = match count {
                1 => format!("{example} has no namespace, and {advice}"),
                _ => format!("{count} objects have no namespace, such as {example}, and {advice}"),
            };
            Gap::new(Reason::NamespaceUnavailable, id, message).affecting([id])
        });
        gaps.collect()
    }
}

/// The map that is there, or a new one in place of nothing.
fn map_at(value: &mut Value) -> Option<&mut serde_json::Map<String, Value>> {
    if value.is_null() {
        *value = json!({});
    }
    value.as_object_mut()
}
