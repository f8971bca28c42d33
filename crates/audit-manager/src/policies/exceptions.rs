//! Loads the AuditExceptions, and says what each has covered in an audit.

use std::sync::Arc;

use audit_core::{Coverage, Gap, Reason, Warning};
use audit_report::text::count;
use flotilla_policy::{EXCEPTION_KIND, Exception, PolicyId};
use jiff::Timestamp;

use super::{
    document::name_of,
    documents::Documents,
    kind::PolicyKind,
    source::{DocumentKind, LoadedExceptions, Loading, PolicySource, Purpose},
};

pub static EXCEPTIONS: DocumentKind = DocumentKind {
    group: "audit.flotilla.dev",
    kind: EXCEPTION_KIND,
    is_namespaced: false,
    purpose: Purpose::Exception,
};

/// Has the AuditExceptions read, whichever kinds of policy are on.
pub struct ExceptionSource;

impl PolicySource for ExceptionSource {
    fn policy_kind(&self) -> Option<PolicyKind> {
        None
    }

    fn kinds(&self) -> &'static [DocumentKind] {
        std::slice::from_ref(&EXCEPTIONS)
    }

    fn load(&self, documents: &Documents, loading: &mut Loading<'_>) {
        let now = Timestamp::now();
        for document in EXCEPTIONS.documents(documents) {
            let loaded = Exception::load(&document.value, now);
            if let Err(error) = &loaded {
                let gap = document.gap(Reason::ExceptionInvalid, error);
                loading.plan.coverage.gaps.push(gap);
            }
            let active = loaded
                .iter()
                .map(Exception::reference)
                .filter(|it| !it.is_expired);
            loading.expiries.extend(active.filter_map(|it| it.expires));
            let name = name_of(&document.value).to_owned();
            loading.exceptions.insert(name, loaded.map(Arc::new));
        }
    }
}

/// What a valid exception has covered in one audit.
pub struct ExceptionStatus {
    /// How many violations it excuses. `None` for none in an audit that may have missed some.
    pub covered: Option<u64>,
    /// Why it covers nothing, or may cover more.
    pub message: Option<String>,
}

impl ExceptionStatus {
    pub fn of(exception: &Exception, coverage: &Coverage) -> Self {
        let reference = exception.reference();
        let usage = coverage.exceptions.get(&reference.name);
        let found = usage.map_or(0, |it| it.violations);
        let is_named = |id: &PolicyId| exception.names(id);
        let may_hide = |gap: &Gap| gap.is_general() || gap.constraints.iter().any(is_named);
        let (covered, message) = match reference.expires.filter(|_| reference.is_expired) {
            Some(expires) => {
                let returned = count(found, "violation");
                let message = format!("it expired at {expires}, which has brought back {returned}");
                (Some(0), Some(message))
            }
            None if coverage.gaps.iter().any(may_hide) => {
                let message = "the audit is incomplete, so it may cover more";
                ((found > 0).then_some(found), Some(message.to_owned()))
            }
            None if found > 0 => (Some(found), None),
            None if coverage.evaluated.keys().any(is_named) => {
                (Some(0), Some("it covers no violation".to_owned()))
            }
            None => {
                let message = "it covers no violation, as it names no policy that is audited";
                (Some(0), Some(message.to_owned()))
            }
        };
        Self { covered, message }
    }
}

/// A warning for each exception that is known to cover nothing.
pub fn unused_exceptions(exceptions: &LoadedExceptions, coverage: &Coverage) -> Vec<Warning> {
    let warning = |exception: &Arc<Exception>| {
        let ExceptionStatus { covered, message } = ExceptionStatus::of(exception, coverage);
        let message = message.filter(|_| covered == Some(0))?;
        let name = &exception.reference().name;
        Some(Warning::general(format!(
            "{EXCEPTION_KIND}/{name}: {message}"
        )))
    };
    exceptions.values().flatten().filter_map(warning).collect()
}
