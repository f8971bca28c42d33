//! A tenant makes seeded, random edits to all that it may write. `FLOTILLA_TEST_SEED` gives others.

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};
use testbed::eventually;

use crate::other_driver::{Method::Grant, SECRET_PREFIX};
use crate::support::*;

const ACCESSES: usize = 8;
const ROUNDS: usize = 3;
const EDITS: usize = 40;

/// Those of today, and those in which the first release kept its records.
const ANNOTATIONS: [&str; 20] = [
    "account-id",
    "attempt",
    "attempt-outcome",
    "bucket",
    "bucket-id",
    "checksum",
    "class-version",
    "driver",
    "grant-attempted",
    "granted-at",
    "granted-spec",
    "last-error",
    "pending-revokes",
    "revoked",
    "rotate",
    "rotate-every",
    "rotate-grace",
    "rotated-for",
    "rotated-for-class",
    "secret-format",
];

struct Tenant<'a> {
    scene: &'a Scene,
    random: Rng,
    /// The class of read-write keys, which admission lets into no new access.
    writing: Value,
    /// Objects that are worth naming: the tenant's second bucket, and a neighbour's bucket and account.
    names: Vec<String>,
}

impl Tenant<'_> {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// Mostly a value that the sidecar might believe.
    fn value(&mut self, key: &str, access: &Value, next_order: &str) -> Value {
        let (mut spec, id) = (access["spec"].clone(), uid(access));
        spec["bucketAccessClassName"] = self.writing["metadata"]["name"].clone();
        let likely = match key {
            "granted-spec" => spec.to_string(),
            "revoked" => id.clone(),
            "class-version" => format!("{}/1", uid(&self.writing)),
            "grant-attempted" | "account-id" => format!("ba-{id}-{}", self.random.u8(..3)),
            "attempt-outcome" => self.pick(&["refused", "granted"]).into(),
            "granted-at" => jiff::Timestamp::now().to_string(),
            "rotated-for-class" => next_order.into(),
            "rotate-grace" | "rotate-every" => self.pick(&["0s", "99999h", "30d"]).into(),
            _ => self.random.u8(..).to_string(),
        };
        let name = self.pick(&self.names.clone());
        self.pick(&[
            json!(likely),
            json!(likely),
            json!(likely),
            json!(name),
            Value::Null,
        ])
    }

    /// An edit may be refused, as one of an object that is gone or immutable is.
    async fn edit(&mut self, access: &Value, next_order: &str) {
        let (scene, name) = (self.scene, &text(&access["metadata"]["name"]));
        let kind = self.pick(&["BucketAccess", "BucketAccess", "Secret"]);
        let metadata = |field: &str, value| json!({"metadata": {field: value}});
        let patch = match (self.random.u8(..12), kind) {
            (0, _) => metadata(
                "finalizers",
                self.pick(&[Value::Null, json!(["example.com/mine"])]),
            ),
            (1, _) => metadata(
                self.pick(&["annotations", "labels", "ownerReferences"]),
                Value::Null,
            ),
            (2, "Secret") => return drop(scene.delete(kind, name).await),
            (3, "Secret") => json!({"immutable": true}),
            (4, "Secret") => json!({"stringData": {"BucketInfo": "{}"}}),
            (2, _) => json!({"spec": {"bucketAccessClassName": self.writing["metadata"]["name"]}}),
            (3, _) => json!({"spec": {"bucketClaimName": self.pick(&["second", "absent"])}}),
            (4, _) => json!({"spec": {"credentialsSecretName": "other"}}),
            (5, _) => {
                let (key, name) = (
                    self.pick(&["bucket", "last-error"]),
                    self.pick(&self.names.clone()),
                );
                let annotations = json!({format!("flotilla/{key}"): name});
                return drop(scene.annotate("BucketClaim", "c", annotations).await);
            }
            _ => {
                let keys = [(); 4].map(|()| self.pick(&ANNOTATIONS));
                let values = keys.map(|key| {
                    (
                        format!("flotilla/{key}"),
                        self.value(key, access, next_order),
                    )
                });
                metadata("annotations", Value::Object(values.into_iter().collect()))
            }
        };
        drop(scene.patch(kind, name, patch).await);
    }
}

/// The keys that work and were granted to one of these accesses.
fn keys_of(scene: &Scene, accesses: &[Value]) -> Vec<String> {
    let (grants, live) = (scene.driver.calls(Grant), scene.driver.live_keys());
    let numbered = grants.iter().zip(1..);
    numbered
        .filter(|(grant, _)| {
            accesses
                .iter()
                .any(|access| grant.account.contains(&uid(access)))
        })
        .map(|(_, number)| format!("{SECRET_PREFIX}{number}"))
        .filter(|key| live.contains(key))
        .collect()
}

async fn all_end(scene: &Scene, keys: impl Fn() -> Vec<String>) -> Result<()> {
    eventually("the keys have ended", async || {
        let (live, mut keys) = (scene.driver.live_keys(), keys());
        keys.retain(|key| live.contains(key));
        ensure!(keys.is_empty(), "{keys:?} work");
        Ok(())
    })
    .await
}

async fn play(name: &str, seed: u64, numbers_accounts: bool) -> Result<()> {
    let (mut scene, neighbour) = (
        Scene::prepare(name).await?,
        Scene::prepare(&format!("{name}-next")).await?,
    );
    scene.driver.state().numbers_accounts = numbers_accounts;
    scene.driver.state().remembers_requests = true;
    let writing = scene.with_two_classes().await?;
    scene
        .annotate(
            "BucketAccessClass",
            name,
            json!({"flotilla/rotate-grace": "0s"}),
        )
        .await?;
    scene.start_sidecar()?;
    let claim = json!({"spec": {"bucketClassName": name, "protocols": ["S3"]}});
    neighbour.create("BucketClaim", "c", claim).await?;
    let mut theirs = scene.access_spec("a", "c");
    theirs["spec"]["bucketAccessClassName"] = json!(writing);
    neighbour.create("BucketAccess", "a", theirs).await?;
    let theirs = neighbour.granted("a").await?;
    let bucket = scene.ready_claim("c").await?;
    let names = vec![
        scene.ready_claim("second").await?,
        neighbour.ready("c").await?,
        text(&theirs["status"]["accountID"]),
        "nothing".into(),
    ];
    let writing = scene.get("BucketAccessClass", &writing).await?;
    let mut random = Rng::with_seed(seed);

    for round in 0..ROUNDS {
        let (mut accesses, order) = (Vec::new(), format!("order-{round}"));
        for number in 0..ACCESSES {
            accesses.push(scene.access(&format!("a-{round}-{number}"), "c").await?);
        }
        for access in &accesses {
            scene.granted(&text(&access["metadata"]["name"])).await?;
        }
        for deletes in [false, true] {
            // The sidecar is away for the edits in one round, and for the deletions in another.
            let is_down = round == 1 + usize::from(deletes);
            if is_down {
                scene.sidecar = None;
            }
            let mut tenant = Tenant {
                scene: &scene,
                random: random.fork(),
                writing: writing.clone(),
                names: names.clone(),
            };
            for _ in 0..EDITS {
                let access = tenant.pick(&accesses);
                tenant.edit(&access, &order).await;
            }
            let earlier = keys_of(&scene, &accesses);
            for name in accesses
                .iter()
                .filter(|_| deletes)
                .map(|it| text(&it["metadata"]["name"]))
            {
                scene.delete("BucketAccess", &name).await?;
                if random.bool() {
                    drop(
                        scene
                            .patch(
                                "BucketAccess",
                                &name,
                                json!({"metadata": {"finalizers": null}}),
                            )
                            .await,
                    );
                }
            }
            if is_down {
                scene.start_sidecar()?;
            }
            if deletes {
                all_end(&scene, || keys_of(&scene, &accesses)).await?;
            } else {
                scene
                    .annotate("BucketAccessClass", name, json!({"flotilla/rotate": order}))
                    .await?;
                all_end(&scene, || earlier.clone()).await?;
            }
        }
    }
    scene.keys_are(&[&neighbour.key("a").await?]).await?;
    for grant in &scene.driver.calls(Grant)[1..] {
        ensure!(
            grant.bucket == bucket && grant.parameters["accessPolicy"] == "readonly",
            "{grant:?}"
        );
    }
    scene.ensure_no_leak().await
}

#[tokio::test]
async fn no_edit_lets_a_key_gain_a_right_or_outlive_its_rotation_or_its_access() -> Result<()> {
    let seed = std::env::var("FLOTILLA_TEST_SEED").map_or(Ok(1), |seed| seed.parse())?;
    play("random-named", seed, false).await?;
    play("random-numbered", seed + 1, true).await
}
