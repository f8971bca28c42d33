//! What a constraint's violations are labelled with, and where it applies.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::{LoadError, read},
    verdict::Enforcement,
};

const ACTIONS: [&str; 3] = ["deny", "dryrun", "warn"];
const AUDIT: &str = "audit.gatekeeper.sh";
const GATOR: &str = "gator.gatekeeper.sh";
const POINTS: [&str; 5] = [AUDIT, GATOR, "validation.gatekeeper.sh", "vap.k8s.io", "*"];

/// Who is evaluating, for `scopedEnforcementActions`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum EnforcementPoint {
    /// `audit.gatekeeper.sh`: a cluster. Unknown actions and points are refused.
    #[default]
    Audit,
    /// `gator.gatekeeper.sh`: files. Unknown actions pass through.
    Offline,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopedAction {
    action: String,
    enforcement_points: Vec<NamedPoint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedPoint {
    name: String,
}

impl EnforcementPoint {
    /// Its name in `scopedEnforcementActions`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Audit => AUDIT,
            Self::Offline => GATOR,
        }
    }

    /// A constraint's action at this point.
    pub(crate) fn enforcement(self, constraint: &Value) -> Result<Enforcement, LoadError> {
        const SCOPED_FIELD: &str = "spec.scopedEnforcementActions";
        let strict = self == Self::Audit;
        let check =
            |field: &str, value: &str, known: &[&str]| match strict && !known.contains(&value) {
                true => Err(LoadError::invalid(
                    field,
                    format!("{value:?} is not one of {}", known.join(", ")),
                )),
                false => Ok(()),
            };
        let action: String = read(constraint, "spec.enforcementAction")?;
        let action = if action.is_empty() {
            "deny".to_owned()
        } else {
            action
        };
        check(
            "spec.enforcementAction",
            &action,
            &[&ACTIONS[..], &["scoped"]].concat(),
        )?;
        let mut scoped_actions = Vec::new();
        if action == "scoped" {
            let entries =
                read::<Option<Vec<ScopedAction>>>(constraint, SCOPED_FIELD)?.ok_or_else(|| {
                    LoadError::invalid(SCOPED_FIELD, "required when enforcementAction is scoped")
                })?;
            for (index, entry) in entries.into_iter().enumerate() {
                let (action, enforcement_points) = (entry.action, entry.enforcement_points);
                check(
                    &format!("{SCOPED_FIELD}[{index}].action"),
                    &action,
                    &ACTIONS,
                )?;
                let points_field = format!("{SCOPED_FIELD}[{index}].enforcementPoints");
                if strict && enforcement_points.is_empty() {
                    return Err(LoadError::invalid(
                        points_field,
                        "it names no enforcement point",
                    ));
                }
                enforcement_points
                    .iter()
                    .try_for_each(|named| check(&points_field, &named.name, &POINTS))?;
                if enforcement_points
                    .iter()
                    .any(|named| named.name == self.name() || named.name == "*")
                {
                    scoped_actions.push(action);
                }
            }
            scoped_actions.sort();
            scoped_actions.dedup();
        }
        Ok(Enforcement {
            action,
            scoped_actions,
        })
    }
}
