//! The name of a watched object, in little memory.

use std::{cmp::Ordering, sync::Arc};

use policy_engine::{Gvk, ObjectRef};

/// It sorts as an [`ObjectRef`] does. The UID plays no part in comparisons.
pub struct Identity {
    pub gvk: Arc<Gvk>,
    /// The namespace, a NUL, the name and the UID.
    text: Box<str>,
    namespace_end: u32,
    name_end: u32,
}

impl Identity {
    pub fn new(gvk: &Arc<Gvk>, namespace: &str, name: &str, uid: &str) -> Self {
        Self {
            gvk: gvk.clone(),
            text: [namespace, "\0", name, uid].concat().into(),
            namespace_end: namespace.len() as u32,
            name_end: (namespace.len() + 1 + name.len()) as u32,
        }
    }

    /// The same object as another API group would serve it.
    pub fn as_kind(&self, gvk: &Arc<Gvk>) -> Self {
        Self::new(gvk, self.namespace(), self.name(), self.uid())
    }

    pub fn namespace(&self) -> &str {
        &self.text[..self.namespace_end as usize]
    }

    pub fn name(&self) -> &str {
        &self.text[self.namespace_end as usize + 1..self.name_end as usize]
    }

    pub fn uid(&self) -> &str {
        &self.text[self.name_end as usize..]
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef {
            gvk: Gvk::clone(&self.gvk),
            namespace: self.namespace().to_owned(),
            name: self.name().to_owned(),
        }
    }

    fn key(&self) -> &[u8] {
        &self.text.as_bytes()[..self.name_end as usize]
    }
}

impl Ord for Identity {
    fn cmp(&self, other: &Self) -> Ordering {
        let kinds = if Arc::ptr_eq(&self.gvk, &other.gvk) {
            Ordering::Equal
        } else {
            self.gvk.cmp(&other.gvk)
        };
        kinds.then_with(|| self.key().cmp(other.key()))
    }
}

impl PartialOrd for Identity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Identity {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_sorts_as_a_reference_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = || random.choice(["", "a", "a-", "a-b", "ab"]).unwrap();
        let mut identity =
            || Identity::new(&Arc::new(Gvk::new("v1", word())), word(), word(), word());
        for _ in 0..2000 {
            let (a, b) = (identity(), identity());
            assert_eq!(a.cmp(&b), a.reference().cmp(&b.reference()));
        }
    }
}
