//! One violation's message, stored so that replicas share it.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use flotilla_policy::{Enforcement, ExceptionRef, FieldPath, Message, PolicyId};
use flotilla_text::push_replaced;

use crate::{
    object::Object,
    violation::{Field, Violation},
};

/// A policy's number, which outlasts a change of plan. No number is used twice.
pub type Slot = u32;

/// Stands for the object's name, which is all that sets most messages apart.
const HOLE: &str = "\0";
/// A longer name is only found in a file, and would be slow to search for.
const MAX_NAME_BYTES: usize = 253;

/// The policy that a message is from, the exceptions that cover it, and its field. All of a policy's
/// messages that have neither share one.
#[derive(PartialEq, Eq)]
pub struct Attribution {
    policy: Arc<PolicyId>,
    /// As in [`Verdict::exceptions`](flotilla_policy::Verdict::exceptions).
    exceptions: Box<[Arc<ExceptionRef>]>,
    field: Option<Arc<FieldPath>>,
}

impl Attribution {
    pub fn new(
        policy: &Arc<PolicyId>,
        exceptions: &[Arc<ExceptionRef>],
        field: Option<Arc<FieldPath>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            policy: policy.clone(),
            exceptions: exceptions.into(),
            field,
        })
    }
}

/// A [`Message`] with the object's name cut out.
#[derive(PartialEq, Eq)]
pub struct StoredMessage {
    pub slot: Slot,
    /// Where the text ends and the details begin.
    split: u32,
    has_holes: bool,
    is_error: bool,
    parts: Box<str>,
    attribution: Arc<Attribution>,
    pub enforcement: Arc<Enforcement>,
}

impl Hash for StoredMessage {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.slot, &self.parts).hash(state);
    }
}

impl StoredMessage {
    /// Stores a message about the object `name`, or gives `earlier` if that is equal. `parts` is a buffer.
    pub fn new_or_shared(
        slot: Slot,
        attribution: &Arc<Attribution>,
        message: &Message,
        name: &str,
        earlier: Option<&Arc<Self>>,
        parts: &mut String,
    ) -> Arc<Self> {
        let (text, details) = (message.text.as_str(), message.details.as_str());
        // JSON holds no NUL, so only the text can.
        let can_cut = name.len() <= MAX_NAME_BYTES && !text.contains('\0');
        let name = if can_cut { name } else { "" };
        parts.clear();
        push_replaced(parts, text, name, HOLE);
        let (split, has_holes) = (parts.len() as u32, parts != text);
        push_replaced(parts, details, if has_holes { name } else { "" }, HOLE);
        let (is_error, enforcement) = (message.is_error, &message.enforcement);
        let is_equal = |it: &&Arc<Self>| {
            (it.slot, it.split, it.has_holes, it.is_error) == (slot, split, has_holes, is_error)
                && (&*it.parts, &it.attribution, &it.enforcement)
                    == (parts.as_str(), attribution, enforcement)
        };
        earlier.filter(is_equal).cloned().unwrap_or_else(|| {
            Arc::new(Self {
                slot,
                split,
                has_holes,
                is_error,
                parts: parts.as_str().into(),
                attribution: attribution.clone(),
                enforcement: enforcement.clone(),
            })
        })
    }

    /// The policy that it is from.
    pub fn policy(&self) -> &PolicyId {
        &self.attribution.policy
    }

    /// What tells it from an object's other messages, whatever its enforcement.
    pub fn key(&self) -> (Slot, &str, bool) {
        (self.slot, &self.parts, self.stands())
    }

    /// The exceptions that cover it, or did until they expired.
    pub fn exceptions(&self) -> &[Arc<ExceptionRef>] {
        &self.attribution.exceptions
    }

    /// Whether no exception excuses it.
    pub fn stands(&self) -> bool {
        self.exceptions().first().is_none_or(|it| it.is_expired)
    }

    pub fn about(&self, object: &Arc<Object>) -> Violation {
        self.violation(object, true)
    }

    /// Without details, those are null.
    pub fn violation(&self, object: &Arc<Object>, with_details: bool) -> Violation {
        let fill = |part: &str| match self.has_holes {
            true => {
                let mut filled = String::with_capacity(part.len() + object.name().len());
                push_replaced(&mut filled, part, HOLE, object.name());
                filled
            }
            false => part.to_owned(),
        };
        let (text, details) = self.parts.split_at(self.split as usize);
        Violation {
            policy: self.attribution.policy.clone(),
            object: object.clone(),
            message: fill(text),
            enforcement: self.enforcement.clone(),
            details: fill(if with_details { details } else { "null" }),
            is_error: self.is_error,
            field: (self.attribution.field.clone())
                .map(|path| Box::new(Field { path, origin: None })),
        }
    }
}

#[cfg(test)]
pub mod tests {
    use flotilla_policy::Gvk;

    use super::*;

    pub fn stored(text: &str, details: &str, name: &str) -> Arc<StoredMessage> {
        let policy = PolicyId::new("K", "p");
        let enforcement = Enforcement {
            action: "deny".into(),
            scoped_actions: Vec::new(),
        };
        let message = Message {
            is_error: false,
            text: text.into(),
            details: details.into(),
            enforcement: enforcement.into(),
        };
        let attribution = Attribution::new(&policy.into(), &[], None);
        StoredMessage::new_or_shared(1, &attribution, &message, name, None, &mut String::new())
    }

    #[test]
    fn any_text_comes_back_as_it_was() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |length| {
            String::from_iter((0..length).map(|_| random.choice(['a', 'b', 'é', '\0']).unwrap()))
        };
        for round in 0..3000 {
            let (message, name) = (text(round % 9), text(round % 4));
            let details = serde_json::to_string(&text(round % 7)).unwrap();
            let object = Arc::new(Object::key(&Gvk::default().into(), "", &name));
            let violation = stored(&message, &details, &name).about(&object);
            assert_eq!((violation.message, violation.details), (message, details));
        }
    }
}
