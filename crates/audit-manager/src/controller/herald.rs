//! Tells of violations: a log line for each, in Gatekeeper's format, and an Event if that is asked for.

use std::sync::OnceLock;

use ctrl_common::log::{Batch, Fields};
use policy_engine::{CONSTRAINT_GROUP, ObjectRef};

use super::{CONSTRAINT_VERSION, events::Recorder, snapshot::Loaded, standing::Record};
use crate::text::cut_message;

pub struct Herald {
    event_type: &'static str,
    recorder: Recorder,
    loaded: Loaded,
    /// By constraint, what all its lines have in common.
    fields: Vec<OnceLock<Fields>>,
}

impl Herald {
    /// For the violations that an audit counted.
    pub fn of_audit(recorder: Recorder, loaded: &Loaded) -> Self {
        Self::new("violation_audited", recorder, loaded)
    }

    /// For violations as they appear. Their own event type keeps an audit's lines countable.
    pub fn of_changes(recorder: Recorder) -> Self {
        Self::new("violation_found", recorder, &Loaded::default())
    }

    /// The same, for other policies.
    pub fn about(self, loaded: &Loaded) -> Self {
        Self::new(self.event_type, self.recorder, loaded)
    }

    fn new(event_type: &'static str, recorder: Recorder, loaded: &Loaded) -> Self {
        let fields = loaded
            .policies
            .ids
            .iter()
            .map(|_| OnceLock::new())
            .collect();
        Self {
            event_type,
            recorder,
            loaded: loaded.clone(),
            fields,
        }
    }

    pub fn begin(&self) -> Telling<'_> {
        let log = Batch::info("controller").map(|batch| Log {
            object: None,
            of_object: batch.fields(),
            of_violation: batch.fields(),
            batch,
        });
        Telling { herald: self, log }
    }

    fn constraint_fields(&self, batch: &Batch, record: &Record) -> Fields {
        let Loaded {
            policies,
            documents,
        } = &self.loaded;
        let id = &policies.ids[record.constraint];
        let enforcement = policies.enforcement(record.constraint, record.action);
        let document = &documents.constraints[id];
        let is_annotated = document.value["metadata"]["annotations"].is_object();
        let annotations = is_annotated.then(|| document.annotations());
        let mut fields = batch.fields();
        fields
            .add("process", "audit")
            .add("audit_id", &self.recorder.audit_id)
            .add("event_type", self.event_type)
            .add("constraint_group", CONSTRAINT_GROUP)
            .add("constraint_api_version", CONSTRAINT_VERSION)
            .add("constraint_kind", &id.kind)
            .add("constraint_name", &id.name)
            .add("constraint_namespace", "")
            .add("constraint_action", &enforcement.action)
            .add(
                "constraint_enforcement_actions",
                &enforcement.scoped_actions,
            )
            .add("constraint_annotations", &annotations);
        fields
    }
}

/// The lines are all in the log once it is dropped.
pub struct Telling<'a> {
    herald: &'a Herald,
    log: Option<Log>,
}

struct Log {
    batch: Batch,
    object: Option<ObjectRef>,
    of_object: Fields,
    of_violation: Fields,
}

impl Telling<'_> {
    pub fn tell(&mut self, record: &Record) {
        let (herald, message) = (self.herald, cut_message(record.message));
        herald
            .recorder
            .violation(&herald.loaded.policies, record, &message);
        let Some(Log {
            batch,
            object,
            of_object,
            of_violation,
        }) = &mut self.log
        else {
            return;
        };
        if object.as_ref() != Some(record.object) {
            let ObjectRef {
                gvk,
                namespace,
                name,
            } = object.insert(record.object.clone());
            of_object
                .clear()
                .add("resource_group", &gvk.group)
                .add("resource_api_version", &gvk.version)
                .add("resource_kind", &gvk.kind)
                .add("resource_namespace", namespace)
                .add("resource_name", name)
                .add_json("resource_labels", record.labels);
        }
        of_violation.clear().add_json("details", record.details);
        if message != record.message {
            of_violation.add("full_message", record.message);
        }
        let of_constraint = match record.action {
            Some(_) => &herald.constraint_fields(batch, record),
            None => herald.fields[record.constraint]
                .get_or_init(|| herald.constraint_fields(batch, record)),
        };
        batch.line(&message, &[of_constraint, of_object, of_violation]);
    }
}
