//! AssignImage's view of an image reference.

use serde_json::Value;

use crate::{LoadError, error::read};

const DOMAIN: &str = r"^(\w[\w-]*\.[\w.-]*\w|localhost)(:\d+)?$";
const PATH: &str = r"^[a-z0-9]+(([._/]|__|-+)[a-z0-9]+)*$";
const TAG: &str =
    r"^(:\w[\w.-]{0,127}|@[A-Za-z][A-Za-z0-9]*([-_+.][A-Za-z][A-Za-z0-9]*)*:[0-9A-Fa-f]{32,})$";

/// The parts to replace. An empty one stays as it is.
pub(super) struct ImageParts([String; 3]);

impl ImageParts {
    pub fn load(document: &Value) -> Result<Self, LoadError> {
        let part = |name: &str, pattern: &str, wanted: &str| {
            let field = format!("spec.parameters.{name}");
            let part: String = read(document, &field)?;
            let fits =
                || go_compat::regex::compile(pattern).is_ok_and(|regex| regex.is_match(&part));
            if !part.is_empty() && !fits() {
                return Err(LoadError::invalid(
                    field,
                    format!("{part:?} is not {wanted}"),
                ));
            }
            Ok(part)
        };
        let parts = [
            part("assignDomain", DOMAIN, "a host with a dot, or localhost")?,
            part("assignPath", PATH, "the path of an image")?,
            part("assignTag", TAG, "a tag after `:` or a digest after `@`")?,
        ];
        let [domain, path, _] = &parts;
        if parts.iter().all(String::is_empty) {
            return Err(LoadError::invalid(
                "spec.parameters",
                "one of assignDomain, assignPath and assignTag is required",
            ));
        }
        // The next pass would take it for the domain, and so never settle.
        if domain.is_empty() && !split(path)[0].is_empty() {
            return Err(LoadError::invalid(
                "spec.parameters.assignPath",
                format!("{path:?} starts like a domain, so assignDomain is required"),
            ));
        }
        Ok(Self(parts))
    }

    pub fn applied_to(&self, image: &str) -> String {
        let old = split(image);
        let [domain, path, tag] = [0, 1, 2].map(|index| match self.0[index].as_str() {
            "" => old[index],
            new => new,
        });
        let slash = if domain.is_empty() { "" } else { "/" };
        format!("{domain}{slash}{path}{tag}")
    }
}

/// The domain, the path, and the tag or digest with its first character.
fn split(image: &str) -> [&str; 3] {
    let (domain, rest) = image
        .split_once('/')
        .filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost")
        .unwrap_or(("", image));
    let (path, tag) = rest.split_at(rest.find([':', '@']).unwrap_or(rest.len()));
    [domain, path, tag]
}
