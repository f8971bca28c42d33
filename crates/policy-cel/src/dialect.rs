//! Who would run a policy. That decides which names its expressions have.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Gatekeeper,
    /// The API server's ValidatingAdmissionPolicy.
    Admission {
        has_params: bool,
    },
    /// Kyverno's ValidatingPolicy. One with a namespace looks up objects only there.
    Kyverno {
        namespace: Option<String>,
    },
}

/// Kyverno's libraries that leave the process.
const OUTSIDE: [&str; 4] = [
    "http.",
    "globalContext.",
    "image.GetMetadata",
    "resource.Post",
];
/// Kyverno's functions that are not implemented here.
const LACKING: [&str; 17] = [
    "gzip.",
    "listObjToMap",
    "math.bitAnd",
    "math.bitNot",
    "math.bitOr",
    "math.bitShift",
    "math.bitXor",
    "proto.",
    "random",
    "regex.extract",
    "regex.replace",
    "resource.ToGVR",
    "time.toCron",
    "time.truncate",
    "transform.",
    "x509.",
    "yaml.",
];

impl Dialect {
    pub fn is_kyverno(&self) -> bool {
        matches!(self, Self::Kyverno { .. })
    }

    /// Why no audit can run a call of the function with this full name, if it is such a one.
    pub fn refusal(&self, function: &str) -> Option<String> {
        let is_among = |names: &[&str]| names.iter().any(|name| function.starts_with(name));
        match self.is_kyverno() {
            true if is_among(&OUTSIDE) => {
                Some(format!("it calls {function}, which leaves the process"))
            }
            true if is_among(&LACKING) => {
                Some(format!("it calls {function}, which Flotilla lacks"))
            }
            _ => None,
        }
    }
}
