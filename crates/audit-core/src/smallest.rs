//! The smallest members of a changing map that is too large to hold.

use std::collections::BTreeMap;

pub struct Smallest<Key, Value> {
    kept: BTreeMap<Key, Value>,
    /// Every member below it is kept. `None` if all are.
    bound: Option<Key>,
    wanted: usize,
    /// How many more are kept. That many must go before the whole map is searched for the next.
    spare: usize,
}

impl<Key: Ord + Clone, Value: Clone> Smallest<Key, Value> {
    pub fn new(wanted: usize, spare: usize) -> Self {
        Self {
            kept: BTreeMap::new(),
            bound: None,
            wanted,
            spare,
        }
    }

    pub fn insert(&mut self, key: &Key, value: &Value) {
        if self.bound.as_ref().is_none_or(|bound| key < bound) {
            self.kept.insert(key.clone(), value.clone());
            if self.kept.len() > self.wanted.saturating_add(self.spare) {
                self.bound = self.kept.pop_last().map(|(key, _)| key);
            }
        }
    }

    pub fn remove(&mut self, key: &Key) {
        self.kept.remove(key);
    }

    /// In ascending order. It goes through `members`, which must ascend, only when it has run short.
    pub fn wanted<'a>(
        &mut self,
        members: impl Iterator<Item = (&'a Key, &'a Value)>,
    ) -> impl Iterator<Item = (&Key, &Value)>
    where
        Key: 'a,
        Value: 'a,
    {
        if self.kept.len() < self.wanted && self.bound.take().is_some() {
            let members = members.take(self.wanted + self.spare + 1);
            members.for_each(|(key, value)| self.insert(key, value));
        }
        self.kept.iter().take(self.wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_are_right_after_any_changes_and_seldom_searched_for() {
        let mut random = fastrand::Rng::with_seed(1);
        for wanted in [0, 1, 5] {
            let (mut smallest, mut members, mut searches) =
                (Smallest::new(wanted, 8), BTreeMap::new(), 0);
            for step in 0..4000 {
                let key = random.u8(..60);
                // The map fills and drains in turn.
                if random.u8(..10) < [9, 1][step / 200 % 2] {
                    members.insert(key, step);
                    smallest.insert(&key, &step);
                } else {
                    members.remove(&key);
                    smallest.remove(&key);
                }
                let mut searched = false;
                let found = smallest.wanted(members.iter().inspect(|_| searched = true));
                assert!(found.eq(members.iter().take(wanted)));
                searches += usize::from(searched);
            }
            assert!(
                searches < 40 && (searches > 0) == (wanted > 0),
                "{searches}"
            );
        }
    }
}
