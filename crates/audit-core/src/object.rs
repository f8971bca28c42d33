//! What the audit remembers of an object besides its content, in little memory.

use std::{cmp::Ordering, fmt, sync::Arc};

use flotilla_policy::{Gvk, ObjectRef};
use manifests::Origin;
use serde::{Serialize, Serializer, ser::SerializeStruct};

use crate::{header::Header, workload::Workload};

/// An audited object. Objects sort as an [`ObjectRef`] does, and are equal if their names are.
pub struct Object {
    /// The type that it was read as.
    pub gvk: Arc<Gvk>,
    /// The namespace, a NUL, the name, the UID and the resourceVersion.
    text: Box<str>,
    /// Where the namespace, the name and the UID end in `text`.
    ends: [u32; 3],
    /// Tells apart the documents of one name that files may hold.
    copy: u32,
    extras: Arc<Extras>,
}

/// The parts of an object that it can share with others, as replicas have them in common.
#[derive(PartialEq, Eq, Hash)]
pub struct Extras {
    labels: Box<str>,
    source: Option<Box<(Option<Origin>, Option<Workload>)>>,
}

impl Object {
    /// An object of which no more is known than a report says.
    pub fn named(name: ObjectRef, origin: Option<Origin>, owner: Option<Workload>) -> Self {
        let header = Header::named(&name.namespace, &name.name);
        Self::new(&Arc::new(name.gvk.clone()), &header, origin, owner)
    }

    pub(crate) fn new(
        gvk: &Arc<Gvk>,
        header: &Header,
        origin: Option<Origin>,
        owner: Option<Workload>,
    ) -> Self {
        let (namespace, name, uid) = (&*header.namespace, &*header.name, &*header.uid);
        let name_end = namespace.len() + 1 + name.len();
        Self {
            gvk: gvk.clone(),
            text: [namespace, "\0", name, uid, &header.resource_version]
                .concat()
                .into(),
            ends: [namespace.len(), name_end, name_end + uid.len()].map(|end| end as u32),
            copy: 0,
            extras: Arc::new(Extras {
                labels: header.labels().into(),
                source: (origin.is_some() || owner.is_some()).then(|| Box::new((origin, owner))),
            }),
        }
    }

    /// Gives it its number among the documents of its name, and the extras that its replicas have.
    pub(crate) fn share(&mut self, copy: u32, intern: impl FnOnce(Arc<Extras>) -> Arc<Extras>) {
        (self.copy, self.extras) = (copy, intern(self.extras.clone()));
    }

    /// A key that sorts before every other object of this name.
    pub(crate) fn key(gvk: &Arc<Gvk>, namespace: &str, name: &str) -> Self {
        Self::new(gvk, &Header::named(namespace, name), None, None)
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        &self.text[..self.end(0)]
    }

    /// Empty for a manifest that only has `generateName`.
    pub fn name(&self) -> &str {
        &self.text[self.end(0) + 1..self.end(1)]
    }

    /// Empty if it has none.
    pub fn uid(&self) -> &str {
        &self.text[self.end(1)..self.end(2)]
    }

    /// Empty if it has none.
    pub fn resource_version(&self) -> &str {
        &self.text[self.end(2)..]
    }

    /// Its labels, as JSON.
    pub fn labels(&self) -> &str {
        &self.extras.labels
    }

    /// Where it stands in a file.
    pub fn origin(&self) -> Option<&Origin> {
        self.extras.source.as_ref()?.0.as_ref()
    }

    /// The workload that it is a replica of. Only an audit that runs once notes this.
    pub fn owner(&self) -> Option<&Workload> {
        self.extras.source.as_ref()?.1.as_ref()
    }

    /// Its type, namespace and name.
    pub fn reference(&self) -> ObjectRef {
        ObjectRef {
            gvk: Gvk::clone(&self.gvk),
            namespace: self.namespace().to_owned(),
            name: self.name().to_owned(),
        }
    }

    /// Compares as [`Ord`] does, but takes two documents of one name for equal.
    pub fn cmp_names(&self, other: &Self) -> Ordering {
        let kinds = match Arc::ptr_eq(&self.gvk, &other.gvk) {
            true => Ordering::Equal,
            false => self.gvk.cmp(&other.gvk),
        };
        kinds.then_with(|| {
            self.text.as_bytes()[..self.end(1)].cmp(&other.text.as_bytes()[..other.end(1)])
        })
    }

    fn end(&self, part: usize) -> usize {
        self.ends[part] as usize
    }
}

impl Ord for Object {
    fn cmp(&self, other: &Self) -> Ordering {
        self.cmp_names(other).then(self.copy.cmp(&other.copy))
    }
}

impl PartialOrd for Object {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Object {}

/// As its [`ObjectRef`].
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reference().fmt(f)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// As its [`ObjectRef`].
impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Object", 5)?;
        fields.serialize_field("group", &self.gvk.group)?;
        fields.serialize_field("version", &self.gvk.version)?;
        fields.serialize_field("kind", &self.gvk.kind)?;
        fields.serialize_field("namespace", self.namespace())?;
        fields.serialize_field("name", self.name())?;
        fields.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_sorts_as_a_reference_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = || random.choice(["", "a", "a-", "a-b", "ab"]).unwrap();
        let mut object = || Object::key(&Arc::new(Gvk::new("v1", word())), word(), word());
        for _ in 0..2000 {
            let (a, b) = (object(), object());
            assert_eq!(a.cmp(&b), a.reference().cmp(&b.reference()));
        }
    }
}
