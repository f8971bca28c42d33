//! The policy documents that limit a key, and how to read them back.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

const VERSION: &str = "2012-10-17";
/// The partition in the ARNs of every store, apart from AWS in China and for governments.
pub const DEFAULT_PARTITION: &str = "aws";
const GUARD_SID: &str = "FlotillaKeepSettings";

const READ: &[&str] = &[
    "s3:GetObject",
    "s3:GetObjectTagging",
    "s3:GetBucketLocation",
    "s3:ListBucket",
    "s3:ListBucketMultipartUploads",
    "s3:ListMultipartUploadParts",
];
const WRITE: &[&str] = &[
    "s3:PutObject",
    "s3:DeleteObject",
    "s3:PutObjectTagging",
    "s3:DeleteObjectTagging",
    "s3:AbortMultipartUpload",
];
/// SeaweedFS includes these in an inline policy's actions, but a managed policy has to name them.
const SEAWEEDFS_READ: &[&str] = &[
    "s3:GetObjectAttributes",
    "s3:GetObjectVersion",
    "s3:GetBucketVersioning",
    "s3:ListBucketVersions",
];
const SEAWEEDFS_WRITE: &[&str] = &[
    "s3:CreateMultipartUpload",
    "s3:UploadPart",
    "s3:UploadPartCopy",
    "s3:CompleteMultipartUpload",
    "s3:DeleteObjectVersion",
];

/// The kinds of store that the driver treats differently.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// AWS, Ceph and whatever else speaks IAM as AWS documents it.
    Standard,
    /// Widens an inline policy to "read" and "write", which covers the bucket's settings.
    SeaweedFs,
    Minio,
    /// Has no policies.
    Garage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    ReadOnly,
    ReadWrite,
}

impl Mode {
    fn actions(self, dialect: Dialect) -> BTreeSet<&'static str> {
        let lists: &[&[&str]] = match (self, dialect) {
            (Self::ReadOnly, Dialect::SeaweedFs) => &[READ, SEAWEEDFS_READ],
            (Self::ReadWrite, Dialect::SeaweedFs) => {
                &[READ, WRITE, SEAWEEDFS_READ, SEAWEEDFS_WRITE]
            }
            (Self::ReadOnly, _) => &[READ],
            (Self::ReadWrite, _) => &[READ, WRITE],
        };
        lists.concat().into_iter().collect()
    }

    /// The actions of version 0.1.0: as it wrote them, and as SeaweedFS reports them.
    fn old_actions(self) -> [BTreeSet<&'static str>; 2] {
        match self {
            Self::ReadOnly => [
                ["s3:GetObject", "s3:ListBucket"].into(),
                ["s3:Get*", "s3:List*"].into(),
            ],
            Self::ReadWrite => [
                [
                    "s3:GetObject",
                    "s3:ListBucket",
                    "s3:PutObject",
                    "s3:DeleteObject",
                ]
                .into(),
                ["s3:Get*", "s3:List*", "s3:Put*"].into(),
            ],
        }
    }
}

/// What the keys of one account may do.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub bucket: String,
    pub mode: Mode,
}

impl Scope {
    /// The IAM policy that limits a user to this scope.
    pub fn document(&self, dialect: Dialect, partition: &str) -> String {
        json!({"Version": VERSION, "Statement": [self.statement(dialect, partition)]}).to_string()
    }

    /// The policy of a user in MinIO. `mixes_uploads` is for a release that would list the
    /// unfinished uploads of all buckets.
    pub fn minio_document(&self, mixes_uploads: bool) -> String {
        let own = resources(DEFAULT_PARTITION, &self.bucket);
        // The user's name is public, and is the ID of a key too. Its service accounts are no `User`.
        let is_user = json!({"StringEquals": {"aws:principaltype": ["User"]}});
        let mut statements = vec![
            self.statement(Dialect::Minio, DEFAULT_PARTITION),
            deny_admin(),
            json!({"Effect": "Deny", "Action": ["s3:*"], "Resource": own, "Condition": is_user}),
        ];
        if mixes_uploads {
            let action = ["s3:ListBucketMultipartUploads"];
            statements.push(json!({"Effect": "Deny", "Action": action, "Resource": own}));
        }
        json!({"Version": VERSION, "Statement": statements}).to_string()
    }

    fn statement(&self, dialect: Dialect, partition: &str) -> Value {
        json!({
            "Effect": "Allow",
            "Action": self.mode.actions(dialect),
            "Resource": resources(partition, &self.bucket),
        })
    }
}

/// Unless it is denied, MinIO lets a key make further keys and change its user's secret key.
fn deny_admin() -> Value {
    json!({"Effect": "Deny", "Action": ["admin:*"]})
}

pub fn minio_without_rights() -> String {
    json!({"Version": VERSION, "Statement": [deny_admin()]}).to_string()
}

fn resources(partition: &str, bucket: &str) -> [String; 2] {
    ["", "/*"].map(|objects| format!("arn:{partition}:s3:::{bucket}{objects}"))
}

/// A user's policy, as the store reports it.
#[derive(Clone, Debug, PartialEq)]
pub enum Stored {
    Current(Scope),
    /// An earlier version of the driver wrote it.
    Outdated(Scope),
    /// Someone else wrote or edited it.
    Foreign,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Document {
    statement: Vec<Value>,
}

/// Any further field, such as a condition, means that the statement is not ours.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Statement {
    effect: String,
    action: Vec<String>,
    resource: Resources,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Resources {
    One(String),
    Many(Vec<String>),
}

impl Stored {
    /// AWS returns a document percent-encoded, and other stores as it is.
    pub fn read(document: &str, dialect: Dialect) -> Self {
        let document = percent_encoding::percent_decode_str(document).decode_utf8_lossy();
        Self::ours(&document, dialect).unwrap_or(Self::Foreign)
    }

    fn ours(document: &str, dialect: Dialect) -> Option<Self> {
        let mut statements = serde_json::from_str::<Document>(document).ok()?.statement;
        statements.retain(|it| dialect != Dialect::Minio || it["Effect"] != "Deny");
        let [statement]: [Statement; 1] = serde_json::from_value(statements.into()).ok()?;
        let named = match statement.resource {
            Resources::One(resource) => vec![resource],
            Resources::Many(resources) => resources,
        };
        let (partition, bucket) = named.first()?.strip_prefix("arn:")?.split_once(":s3:::")?;
        let bucket = bucket.trim_end_matches("/*");
        crate::request::check_bucket_id(bucket).ok()?;
        let own = resources(partition, bucket);
        if statement.effect != "Allow" || !named.iter().all(|it| own.contains(it)) {
            return None;
        }
        let actions = BTreeSet::from_iter(statement.action.iter().map(String::as_str));
        [Mode::ReadOnly, Mode::ReadWrite]
            .into_iter()
            .find_map(|mode| {
                let bucket = bucket.to_owned();
                let scope = Scope { bucket, mode };
                match actions == mode.actions(dialect) {
                    true => Some(Self::Current(scope)),
                    false => {
                        (mode.old_actions().contains(&actions)).then_some(Self::Outdated(scope))
                    }
                }
            })
    }

    pub fn scope(&self) -> Option<&Scope> {
        match self {
            Self::Current(scope) | Self::Outdated(scope) => Some(scope),
            Self::Foreign => None,
        }
    }
}

/// A bucket's policy with one more statement, or `None` if it has that statement already.
///
/// SeaweedFS authorizes a request to a bucket as one to an object if its query has a `prefix`, so
/// `PUT /bucket?policy&prefix=x` needs only `s3:PutObject`. A user's policy cannot tell the two
/// apart, but a bucket's can. No ordinary write has a `prefix`, so the statement denies them all.
pub fn with_prefix_guard(bucket: &str, policy: Option<&str>) -> serde_json::Result<Option<String>> {
    let mut policy: serde_json::Map<String, Value> = serde_json::from_str(policy.unwrap_or("{}"))?;
    let guard = json!({
        "Sid": GUARD_SID,
        "Effect": "Deny",
        "Principal": "*",
        "Action": "s3:*",
        "Resource": resources(DEFAULT_PARTITION, bucket),
        "Condition": {
            "Null": {"s3:prefix": "false"},
            "StringEquals": {"s3:RequestMethod": ["PUT", "POST", "DELETE"]},
        },
    });
    let mut statements = match policy.remove("Statement") {
        Some(Value::Array(statements)) => statements,
        single => Vec::from_iter(single),
    };
    // The whole statement is compared, since a tenant may have written one with our ID.
    if statements.contains(&guard) {
        return Ok(None);
    }
    statements.retain(|statement| statement["Sid"] != GUARD_SID);
    statements.push(guard);
    policy.insert("Statement".into(), statements.into());
    policy.entry("Version").or_insert(VERSION.into());
    Ok(Some(Value::from(policy).to_string()))
}

#[cfg(test)]
mod tests {
    use super::{Dialect::*, Mode::*, Stored::*, *};

    fn scope(mode: Mode) -> Scope {
        let bucket = "photos".into();
        Scope { bucket, mode }
    }

    #[test]
    fn a_document_is_read_back_also_when_percent_encoded() {
        for (dialect, partition) in [(Standard, "aws-cn"), (SeaweedFs, "aws"), (Minio, "aws")] {
            for mode in [ReadOnly, ReadWrite] {
                let plain = match dialect {
                    Minio => scope(mode).minio_document(true),
                    _ => scope(mode).document(dialect, partition),
                };
                let encoded = plain.replace('"', "%22").replace('*', "%2A");
                for document in [plain, encoded] {
                    assert_eq!(Stored::read(&document, dialect), Current(scope(mode)));
                }
            }
        }
    }

    #[test]
    fn only_a_policy_that_the_driver_wrote_is_taken_for_its_own() {
        let cases = [
            (json!({}), Outdated(scope(ReadOnly))),
            (
                json!({"Action": ["s3:Get*", "s3:Put*", "s3:List*", "s3:Put*"], "Resource": "arn:aws:s3:::photos/*"}),
                Outdated(scope(ReadWrite)),
            ),
            (json!({"Action": ["s3:GetObject"]}), Foreign),
            (json!({"Effect": "Deny"}), Foreign),
            (json!({"Condition": {}}), Foreign),
            (json!({"Resource": "arn:aws:s3:::*"}), Foreign),
            (json!({"Resource": "arn:aws:s3:::photos/cats/*"}), Foreign),
            (
                json!({"Resource": ["arn:aws:s3:::photos", "arn:aws:s3:::other"]}),
                Foreign,
            ),
            (json!({"Resource": []}), Foreign),
        ];
        for (edit, expected) in cases {
            let mut statement = json!({"Effect": "Allow", "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": resources("aws", "photos")});
            for (field, value) in edit.as_object().unwrap() {
                statement[field] = value.clone();
            }
            let document = json!({"Statement": [statement]}).to_string();
            assert_eq!(Stored::read(&document, Standard), expected, "{edit}");
        }
    }

    #[test]
    fn the_guard_is_added_once_and_other_statements_stay() {
        let public = json!({"Sid": "Public"});
        let cases = [
            (None, json!([GUARD_SID])),
            (
                Some(json!({"Statement": public})),
                json!(["Public", GUARD_SID]),
            ),
            (
                Some(json!({"Statement": [{"Sid": GUARD_SID}, public]})),
                json!(["Public", GUARD_SID]),
            ),
        ];
        for (before, expected) in cases {
            let before = before.map(|policy| policy.to_string());
            let after = with_prefix_guard("photos", before.as_deref()).unwrap();
            let policy: Value = serde_json::from_str(after.as_ref().unwrap()).unwrap();
            let statements = policy["Statement"].as_array().unwrap().iter();
            assert_eq!(
                Value::from_iter(statements.map(|it| it["Sid"].clone())),
                expected
            );
            assert_eq!(with_prefix_guard("photos", after.as_deref()).unwrap(), None);
        }
    }
}
