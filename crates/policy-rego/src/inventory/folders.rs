//! The folders of the inventory that one policy has had converted, such as one namespace's Pods.

use std::collections::BTreeMap;

use regorus::Value;

use super::index::Path;

/// This many of the latest folders stay whatever their size, as one evaluation may need several.
const ALWAYS_KEPT: u64 = 64;

#[derive(Default)]
pub struct Folders {
    by_path: BTreeMap<Path, Folder>,
    bytes: u64,
    /// Counts the changes from one folder to another.
    clock: u64,
}

struct Folder {
    value: Value,
    bytes: u64,
    last_used: u64,
}

impl Folders {
    pub fn get(&mut self, path: &Path) -> Option<&Value> {
        let folder = self.by_path.get_mut(path)?;
        self.clock += u64::from(folder.last_used != self.clock);
        folder.last_used = self.clock;
        Some(&folder.value)
    }

    /// Adds a folder, and drops others until all fit into `max_bytes`.
    ///
    /// They are dropped by path and not by age. When objects cycle through more folders than fit,
    /// the oldest is the next to be needed, and dropping by age would never find one again.
    pub fn insert(&mut self, path: Path, value: Value, bytes: u64, max_bytes: u64) {
        self.remove(&path);
        self.clock += 1;
        self.bytes += bytes;
        let last_used = self.clock;
        let is_old = |_: &Path, folder: &mut Folder| last_used - folder.last_used >= ALWAYS_KEPT;
        let mut old = self.by_path.extract_if(.., is_old);
        while self.bytes > max_bytes
            && let Some((_, dropped)) = old.next()
        {
            self.bytes -= dropped.bytes;
        }
        drop(old);
        let folder = Folder {
            value,
            bytes,
            last_used,
        };
        self.by_path.insert(path, folder);
    }

    pub fn remove(&mut self, path: &Path) {
        self.bytes -= self.by_path.remove(path).map_or(0, |folder| folder.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks for folders of one byte each. Returns how many had to be converted, and how many stay.
    fn walk(names: impl Iterator<Item = usize>, max_bytes: u64) -> (usize, usize) {
        let (mut folders, mut conversions) = (Folders::default(), 0);
        for name in names {
            let path = Path::new(&[&format!("{name:04}")]);
            if folders.get(&path).is_none() {
                conversions += 1;
                folders.insert(path, Value::Null, 1, max_bytes);
            }
        }
        assert_eq!(folders.bytes, folders.by_path.len() as u64);
        (conversions, folders.by_path.len())
    }

    #[test]
    fn folders_that_fit_are_converted_once_in_any_order() {
        assert_eq!(walk((0..500).cycle().take(5000), 500), (500, 500));
    }

    #[test]
    fn a_cycle_that_is_a_little_too_long_still_finds_most_folders() {
        let (conversions, kept) = walk((0..1100).cycle().take(11_000), 1000);
        assert!(conversions < 3000, "{conversions}");
        assert_eq!(kept, 1000);
    }

    #[test]
    fn the_folders_in_use_stay_even_if_they_do_not_fit() {
        let with_a_shared_one = (1..=500).flat_map(|name| [0, name, 0, name]);
        let (conversions, kept) = walk(with_a_shared_one, 0);
        assert_eq!(conversions, 501);
        assert!(kept as u64 <= ALWAYS_KEPT, "{kept}");
    }
}
