//! What a constraint's violations are labelled with, and where it applies.

use serde::Deserialize;
use serde_json::Value;

use crate::{LoadError, error::read};

const ACTIONS: [&str; 3] = ["deny", "dryrun", "warn"];
const AUDIT: &str = "audit.gatekeeper.sh";
const GATOR: &str = "gator.gatekeeper.sh";
const POINTS: [&str; 5] = [AUDIT, GATOR, "validation.gatekeeper.sh", "vap.k8s.io", "*"];

/// Who is evaluating, for `scopedEnforcementActions`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum EnforcementPoint {
    /// `audit.gatekeeper.sh`: a cluster. Unknown actions and points are refused.
    Audit,
    /// `gator.gatekeeper.sh`: files. Unknown actions pass through.
    Offline,
}

/// A constraint's action at one enforcement point.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Enforcement {
    /// `spec.enforcementAction`.
    pub action: String,
    /// With the action `scoped`, the actions at this point, sorted. Otherwise empty.
    pub scoped_actions: Vec<String>,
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

impl Enforcement {
    pub(crate) fn load(constraint: &Value, point: EnforcementPoint) -> Result<Self, LoadError> {
        const SCOPED_FIELD: &str = "spec.scopedEnforcementActions";
        let strict = point == EnforcementPoint::Audit;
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
            let here = if strict { AUDIT } else { GATOR };
            for (
                index,
                ScopedAction {
                    action,
                    enforcement_points,
                },
            ) in entries.into_iter().enumerate()
            {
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
                    .any(|named| named.name == here || named.name == "*")
                {
                    scoped_actions.push(action);
                }
            }
            scoped_actions.sort();
            scoped_actions.dedup();
        }
        Ok(Self {
            action,
            scoped_actions,
        })
    }

    /// False when the constraint is scoped to other enforcement points.
    pub fn applies(&self) -> bool {
        self.action != "scoped" || !self.scoped_actions.is_empty()
    }

    /// Whether its action, or one of its scoped actions, is `deny`.
    pub fn denies(&self) -> bool {
        self.action == "deny" || self.scoped_actions.iter().any(|action| action == "deny")
    }
}
