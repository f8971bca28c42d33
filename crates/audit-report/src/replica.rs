//! The names that Kubernetes gives to a workload's replicas.

use std::{borrow::Cow, sync::LazyLock};

use audit_core::Workload;
use flotilla_policy::Owner;
use regex::Regex;

/// The API server cuts `generateName` to this length, and adds [`RANDOM_LENGTH`] characters.
const PREFIX_LENGTH: usize = 58;
const RANDOM_LENGTH: usize = 5;

/// Whether Kubernetes could give this name to one of the workload's pods.
fn names_pod(owner: &Workload, name: &str) -> bool {
    if owner.kind == "StatefulSet" {
        return suffix_of(owner, name).is_some_and(is_number);
    }
    let Some((prefix, random)) = name.split_at_checked(name.len().saturating_sub(RANDOM_LENGTH))
    else {
        return false;
    };
    let has_parent = matches!(owner.kind.as_str(), "Deployment" | "Rollout" | "CronJob");
    let is_whole = prefix
        .strip_suffix('-')
        .is_some_and(|parent| match has_parent {
            true => names_parent(owner, parent) && !random.contains('-'),
            false => parent == owner.name && looks_generated(random),
        });
    let is_cut = prefix.len() == PREFIX_LENGTH
        && looks_generated(random)
        && match suffix_of(owner, prefix) {
            Some(rest) => rest.is_empty() || (has_parent && looks_generated(rest)),
            None => owner.name.starts_with(prefix),
        };
    is_whole || is_cut
}

/// Whether Kubernetes could give this name to one of the workload's ReplicaSets or Jobs.
fn names_parent(owner: &Workload, name: &str) -> bool {
    suffix_of(owner, name).is_some_and(|suffix| match owner.kind.as_str() {
        "Deployment" | "Rollout" => {
            (RANDOM_LENGTH..=10).contains(&suffix.len()) && looks_generated(suffix)
        }
        "CronJob" => Owner::is_schedule_time(suffix),
        _ => false,
    })
}

fn suffix_of<'a>(owner: &Workload, name: &'a str) -> Option<&'a str> {
    name.strip_prefix(&owner.name)?.strip_prefix('-')
}

/// A message about the replica `name`, without what differs between replicas.
pub fn generalise<'a>(owner: &Workload, message: &'a str, name: &str) -> Cow<'a, str> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?").expect("it is valid"));
    let own_parts = suffix_of(owner, name).unwrap_or_default().split('-');
    let own_parts = own_parts.filter(|part| part.len() >= RANDOM_LENGTH);
    let is_uid =
        |word: &str| word.len() == 36 && word.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let varies = |word: &str| {
        word == name
                || names_pod(owner, word)
                || names_parent(owner, word)
                || own_parts.clone().any(|part| part == word)
                // The volume that each pod gets for its token.
                || word.starts_with("kube-api-access-")
                || is_uid(word)
    };
    let (mut general, mut copied) = (String::new(), 0);
    for word in WORD.find_iter(message).filter(|word| varies(word.as_str())) {
        general.extend([&message[copied..word.start()], "*"]);
        copied = word.end();
    }
    match copied {
        0 => message.into(),
        _ => (general + &message[copied..]).into(),
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Kubernetes leaves the vowels out of what it generates, so that it spells no word.
fn looks_generated(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && !text.contains(['a', 'e', 'i', 'o', 'u', 'y'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload(text: &str) -> Workload {
        let (kind, name) = text.split_once('/').unwrap();
        Workload {
            kind: kind.to_owned(),
            name: name.to_owned(),
        }
    }

    #[test]
    fn a_pod_is_known_by_the_shape_of_its_name() {
        let cases = [
            ("Deployment/web", "web-5d4f8c7b9-x2x7k", true),
            ("Deployment/web", "web-agent-x2x7k", false),
            ("Deployment/web", "web-api-5d4f8c7b9-x2x7k", false),
            ("DaemonSet/web", "web-x2x7k", true),
            ("DaemonSet/web", "web-debug", false),
            ("StatefulSet/db", "db-12", true),
            ("StatefulSet/db", "db-2-0", false),
            ("CronJob/backup", "backup-29012345-x2x7k", true),
            ("DaemonSet/web", "ééé", false),
        ];
        for (owner, name, expected) in cases {
            assert_eq!(
                names_pod(&workload(owner), name),
                expected,
                "{name} of {owner}"
            );
        }
        for length in 40..70 {
            let owner = workload(&format!("Deployment/{}", "a".repeat(length)));
            let name = format!("{:.58}x2x7k", format!("{}-5d4f8c7b9-", owner.name));
            assert!(names_pod(&owner, &name), "{name}");
        }
    }

    #[test]
    fn a_message_loses_only_what_differs_between_replicas() {
        let message = "shop/web-5d4f8c7b9-x2x7k of web-5d4f8c7b9 (5d4f8c7b9) runs web:1.2 in web-proxy, \
                       mounts kube-api-access-q7w2z, and is beside web-66b6c48dd5-zzzzz.";
        assert_eq!(
            generalise(&workload("Deployment/web"), message, "web-5d4f8c7b9-x2x7k"),
            "shop/* of * (*) runs web:1.2 in web-proxy, mounts *, and is beside *."
        );
    }
}
