//! Watches claims, classes and Buckets, and carries out each claim's plan.

use std::sync::Arc;

use cosi_api::{
    Bucket, BucketClaim, BucketClass, Meta, finalizer,
    reconcile::{Cluster, Dependents, LastError, Mirror, Outcome, Problem, Queue, Reconciler},
};
use ctrl_common::{Context, Key, Limits, Need, Next};
use kube::ResourceExt;

use crate::plan::{self, Plan, plan};

struct Claims {
    cluster: Cluster,
    queue: Arc<Queue<BucketClaim>>,
    buckets: Mirror<Bucket>,
    classes: Mirror<BucketClass>,
    claims_by_class: Dependents,
    claims_by_bucket: Dependents,
    buckets_by_claim_uid: Dependents,
    buckets_by_claim: Dependents,
}

pub async fn run(context: &Context, workers: usize) -> anyhow::Result<()> {
    context
        .require(&[
            Need::of::<BucketClaim>(&["get", "list", "watch", "update"]),
            Need::new(
                "objectstorage.k8s.io",
                "v1alpha1",
                "bucketclaims/status",
                &["update"],
            ),
            Need::of::<Bucket>(&["get", "list", "watch", "create", "update", "delete"]),
            Need::of::<BucketClass>(&["list", "watch"]),
        ])
        .await;
    let cluster = Cluster::new(context, "cosi-controller-manager")?;
    let mut limits = Limits::default();
    limits.workers = workers;
    let this = Arc::new(Claims {
        queue: Queue::new(&cluster, "bucketclaim", limits),
        cluster,
        buckets: Mirror::default(),
        classes: Mirror::default(),
        claims_by_class: Dependents::default(),
        claims_by_bucket: Dependents::default(),
        buckets_by_claim_uid: Dependents::default(),
        buckets_by_claim: Dependents::default(),
    });
    tokio::select! {
        () = this.queue.run(&this) => {}
        () = this.classes.follow(&this.cluster, |key, _, _| this.queue.wake(this.claims_by_class.of(key))) => {}
        () = this.buckets.follow(&this.cluster, |key, before, after| this.bucket_changed(key, before, after)) => {}
    }
    Ok(())
}

impl Reconciler<BucketClaim> for Claims {
    async fn reconcile(&self, claim: &mut BucketClaim) -> Outcome {
        self.buckets.listed().await;
        self.classes.listed().await;
        let mut bucket = self
            .candidates(claim)
            .iter()
            .find_map(|name| self.buckets.get("", name))
            .map(Arc::unwrap_or_clone);
        if plan::needs_fresh_read(claim, bucket.as_ref()) {
            self.cluster.refresh(claim).await?;
            bucket = self.find_live(claim).await?;
        }
        match (plan(claim, bucket.as_ref()), bucket) {
            (Plan::Refuse(problem), _) => return Err(problem),
            (Plan::Create, _) => {
                let bucket = self.create(claim).await?;
                self.bind(claim, bucket).await?;
            }
            (Plan::Bind, Some(bucket)) => self.bind(claim, bucket).await?,
            (Plan::Lost, _) => {
                self.cluster
                    .update_status(claim, |claim| claim.status.bucket_ready = false)
                    .await?;
                let loss = format!(
                    "Bucket {} is gone or no longer bound to this claim",
                    claim.status.bucket_name
                );
                return Err(Problem::invalid("status.bucketName", loss).because("BucketLost"));
            }
            (Plan::DeleteBucket, Some(bucket)) => self.cluster.delete(&bucket).await?,
            (Plan::AwaitDeletion, Some(bucket)) => pass_on_error(&bucket)?,
            (Plan::Release, _) => {
                self.cluster
                    .update(claim, |claim| claim.release(finalizer::CLAIM))
                    .await?
            }
            (Plan::Bind | Plan::DeleteBucket | Plan::AwaitDeletion, None) => {}
        }
        Ok(Some(Next::OnChange))
    }

    fn reason(claim: &BucketClaim) -> &'static str {
        if claim.is_deleted() {
            "FailedDeleteBucket"
        } else {
            "FailedCreateBucket"
        }
    }

    fn changed(&self, key: &Key, before: Option<&BucketClaim>, after: Option<&BucketClaim>) {
        let class = |claim: &BucketClaim| Key::new("", &claim.spec.bucket_class_name);
        self.claims_by_class
            .update(key, before.map(class), after.map(class));
        let bucket = |claim: &BucketClaim| named_bucket(claim).map(|name| Key::new("", name));
        self.claims_by_bucket
            .update(key, before.and_then(bucket), after.and_then(bucket));
    }
}

impl Claims {
    fn bucket_changed(&self, key: &Key, before: Option<&Bucket>, after: Option<&Bucket>) {
        let uid = |bucket: &Bucket| Key::new("", bucket.claim()[2]);
        self.buckets_by_claim_uid
            .update(key, before.map(uid), after.map(uid));
        let claim = |bucket: &Bucket| Key::new(bucket.claim()[0], bucket.claim()[1]);
        self.buckets_by_claim
            .update(key, before.map(claim), after.map(claim));
        self.queue.wake(
            self.claims_by_bucket
                .of(key)
                .into_iter()
                .chain(before.map(claim))
                .chain(after.map(claim)),
        );
    }

    /// The names that the claim's Bucket may have. One may exist that the status does not record yet.
    fn candidates(&self, claim: &BucketClaim) -> Vec<String> {
        if !claim.status.bucket_name.is_empty() {
            return vec![claim.status.bucket_name.clone()];
        }
        let (uid, class) = (claim.id(), &claim.spec.bucket_class_name);
        let bound = self.buckets_by_claim_uid.of(&Key::new("", uid));
        let mut names: Vec<_> = bound.iter().map(|key| key.name().to_owned()).collect();
        if let Some(existing) = named_bucket(claim) {
            names.push(existing.to_owned());
            return names;
        }
        let planned = self
            .classes
            .get("", class)
            .and_then(|class| plan::new_bucket(claim, &class).ok());
        names.extend(planned.map(|bucket| bucket.name_any()));
        // Up to v0.2.1, upstream's controller put the class's name first.
        names.extend([plan::DEFAULT_PREFIX, class].map(|prefix| format!("{prefix}{uid}")));
        // A claim that was restored from a backup has a new UID, which no Bucket knows.
        let naming = self.buckets_by_claim.of(&Key::of(claim));
        let naming = naming
            .iter()
            .filter_map(|key| self.buckets.get("", key.name()));
        let mut naming: Vec<_> = naming
            .filter(|bucket| !bucket.is_deleted())
            .map(|bucket| bucket.name_any())
            .collect();
        naming.sort_by_key(|name| claim.annotation(plan::BUCKET) != Some(name));
        names.extend(naming);
        names.dedup();
        names
    }

    async fn find_live(&self, claim: &BucketClaim) -> Result<Option<Bucket>, Problem> {
        for name in self.candidates(claim) {
            if let Some(bucket) = self.cluster.get("", &name).await? {
                return Ok(Some(bucket));
            }
        }
        Ok(None)
    }

    async fn create(&self, claim: &mut BucketClaim) -> Result<Bucket, Problem> {
        let name = &claim.spec.bucket_class_name;
        if name.is_empty() {
            return Err(Problem::invalid(
                "spec.bucketClassName",
                "is needed unless spec.existingBucketName is set",
            ));
        }
        let class = self
            .classes
            .get("", name)
            .ok_or_else(|| Problem::wait(format_args!("BucketClass {name}")))?;
        let bucket = plan::new_bucket(claim, &class)?;
        self.hold(claim, &bucket).await?;
        self.cluster.create(&bucket).await
    }

    async fn hold(&self, claim: &mut BucketClaim, bucket: &Bucket) -> Result<(), Problem> {
        let edit = |claim: &mut BucketClaim| {
            claim.hold(finalizer::CLAIM);
            claim.annotate(plan::BUCKET, &bucket.name_any());
        };
        self.cluster.update(claim, edit).await
    }

    async fn bind(&self, claim: &mut BucketClaim, mut bucket: Bucket) -> Result<(), Problem> {
        // The sidecar releases the claim of a deleted Bucket.
        if !bucket.is_deleted() {
            self.hold(claim, &bucket).await?;
            self.cluster
                .update(&mut bucket, |bucket| plan::refer_to(claim, bucket))
                .await?;
        }
        let is_new = claim.status.bucket_name.is_empty();
        self.cluster
            .update_status(claim, |claim| claim.status = bucket.claim_status())
            .await?;
        if is_new {
            self.cluster.announce(
                claim,
                "Bound",
                &format!("bound to Bucket {}", bucket.name_any()),
            );
        }
        pass_on_error(&bucket)
    }
}

fn named_bucket(claim: &BucketClaim) -> Option<&str> {
    [&claim.status.bucket_name, &claim.spec.existing_bucket_name]
        .into_iter()
        .map(String::as_str)
        .find(|name| !name.is_empty())
}

/// A claim's owner usually may not read Buckets.
fn pass_on_error(bucket: &Bucket) -> Result<(), Problem> {
    LastError::of(bucket).map_or(Ok(()), |error| {
        Err(Problem::wait(format_args!(
            "Bucket {}: {}",
            bucket.name_any(),
            error.message
        ))
        .because(&error.reason))
    })
}
