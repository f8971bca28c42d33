//! One provider's answers, for a time and within a size.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use super::wire::Item;

const MAX_BYTES: usize = 32 << 20;
const ENTRY_BYTES: usize = 192;

struct Cached {
    /// As JSON, which is far smaller than the tree.
    value: Box<str>,
    error: Box<str>,
    idempotent: bool,
}

impl Cached {
    fn bytes(&self, key: &str) -> usize {
        ENTRY_BYTES + key.len() + self.value.len() + self.error.len()
    }
}

pub struct Cache {
    ttl: Duration,
    entries: HashMap<Arc<str>, Cached>,
    oldest_first: VecDeque<(Instant, Arc<str>)>,
    bytes: usize,
}

impl Cache {
    pub fn new(ttl: Duration) -> Self {
        Self {
            ttl,
            entries: HashMap::new(),
            oldest_first: VecDeque::new(),
            bytes: 0,
        }
    }

    /// The item, and whether its response was idempotent.
    pub fn get(&mut self, key: &str, now: Instant) -> Option<(Item, bool)> {
        self.trim(now);
        let entry = self.entries.get(key)?;
        let item = Item {
            key: key.to_owned(),
            value: serde_json::from_str(&entry.value).ok()?,
            error: entry.error.to_string(),
        };
        Some((item, entry.idempotent))
    }

    /// An answer that is already here stays until its time is up.
    pub fn put(&mut self, item: &Item, idempotent: bool, now: Instant) {
        self.trim(now);
        if self.entries.contains_key(item.key.as_str()) {
            return;
        }
        let key = Arc::<str>::from(item.key.as_str());
        let entry = Cached {
            value: item.value.to_string().into(),
            error: item.error.as_str().into(),
            idempotent,
        };
        self.bytes += entry.bytes(&key);
        self.oldest_first.push_back((now, key.clone()));
        self.entries.insert(key, entry);
    }

    fn trim(&mut self, now: Instant) {
        while let Some((received, key)) = self.oldest_first.front()
            && (self.bytes > MAX_BYTES || now.duration_since(*received) >= self.ttl)
        {
            self.bytes -= self.entries.remove(key).map_or(0, |entry| entry.bytes(key));
            self.oldest_first.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(key: impl ToString, error: String) -> Item {
        Item {
            key: key.to_string(),
            error,
            ..Item::default()
        }
    }

    #[test]
    fn an_answer_lasts_until_its_time_is_up() {
        let start = Instant::now();
        for (ttl, age, is_kept) in [(60, 59, true), (60, 60, false), (0, 0, false)] {
            let mut cache = Cache::new(Duration::from_secs(ttl));
            cache.put(&item("a", String::new()), true, start);
            let found = cache.get("a", start + Duration::from_secs(age));
            assert_eq!(found.is_some(), is_kept, "{ttl} {age}");
        }
    }

    #[test]
    fn the_oldest_answers_make_room() {
        let (mut cache, now) = (Cache::new(Duration::MAX), Instant::now());
        for key in 0..5 {
            cache.put(&item(key, "e".repeat(MAX_BYTES / 4)), true, now);
        }
        let kept = ["0", "1", "2", "3", "4"].map(|key| cache.get(key, now).is_some());
        assert_eq!(kept, [false, false, true, true, true]);
    }
}
