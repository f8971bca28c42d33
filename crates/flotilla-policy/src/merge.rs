//! Adds one verdict to another.

use std::mem::take;

use crate::verdict::Verdict;

impl Verdict {
    /// Adds all that `other` has found, but for the messages whose places `is_repeat` tells.
    pub(crate) fn merge(&mut self, mut other: Self, is_repeat: impl Fn(usize) -> bool) {
        let mut messages = self.messages.to_vec();
        for (place, message) in other.messages.iter().enumerate() {
            if is_repeat(place) {
                continue;
            }
            if let Some(exceptions) = other.exceptions.get_mut(place) {
                self.exceptions.resize_with(messages.len(), Vec::new);
                self.exceptions.push(take(exceptions));
            }
            if let Some(field) = other.fields.get_mut(place) {
                self.fields.resize(messages.len(), None);
                self.fields.push(field.take());
            }
            messages.push(message.clone());
        }
        self.messages = messages.into();
        self.failure = self.failure.take().or(other.failure);
        self.is_skipped &= other.is_skipped;
        self.work += other.work;
        self.topics.extend(other.topics);
        self.prints.extend(other.prints);
    }
}
