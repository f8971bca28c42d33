//! What a constraint's violations are labelled with, and where it applies.

use std::collections::BTreeSet;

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
        const FIELD: &str = "spec.enforcementAction";
        let mut action: String = read(constraint, FIELD)?;
        if action.is_empty() {
            action = "deny".to_owned();
        }
        self.check(FIELD, &action, &[&ACTIONS[..], &["scoped"]].concat())?;
        let scoped_actions = match action.as_str() {
            "scoped" => self.scoped_actions(constraint)?,
            _ => Vec::new(),
        };
        Ok(Enforcement {
            action,
            scoped_actions,
        })
    }

    /// The actions that are scoped to this point, sorted.
    fn scoped_actions(self, constraint: &Value) -> Result<Vec<String>, LoadError> {
        const FIELD: &str = "spec.scopedEnforcementActions";
        let missing = || LoadError::invalid(FIELD, "required when enforcementAction is scoped");
        let all = read::<Option<Vec<ScopedAction>>>(constraint, FIELD)?.ok_or_else(missing)?;
        let mut actions = BTreeSet::new();
        for (index, scoped) in all.iter().enumerate() {
            let field = format!("{FIELD}[{index}].action");
            self.check(&field, &scoped.action, &ACTIONS)?;
            let field = format!("{FIELD}[{index}].enforcementPoints");
            if self == Self::Audit && scoped.enforcement_points.is_empty() {
                return Err(LoadError::invalid(field, "it names no enforcement point"));
            }
            for point in &scoped.enforcement_points {
                self.check(&field, &point.name, &POINTS)?;
                if point.name == self.name() || point.name == "*" {
                    actions.insert(scoped.action.clone());
                }
            }
        }
        Ok(Vec::from_iter(actions))
    }

    /// Refuses an unknown value, but only in a cluster.
    fn check(self, field: &str, value: &str, known: &[&str]) -> Result<(), LoadError> {
        if self == Self::Audit && !known.contains(&value) {
            let problem = format!("{value:?} is not one of {}", known.join(", "));
            return Err(LoadError::invalid(field, problem));
        }
        Ok(())
    }
}
