//! Creates and deletes buckets through S3, and marks them with tags.

use aws_sdk_s3::{
    Client,
    error::ProvideErrorMetadata,
    types::{BucketLocationConstraint, CreateBucketConfiguration, Tag, Tagging},
};
use tonic::{Code, Status, async_trait};

use super::{
    Bucket, Buckets, Created,
    error::{failed, half_done, invalid, is_not_empty, is_not_ours, tolerating, untouched},
    marks::{Marks, OWNER, ends_in_uid},
};

pub struct S3Buckets {
    s3: Client,
    /// The driver's name.
    driver: String,
}

/// What a create finds under its name.
enum Found {
    Nothing,
    Ours(Bucket, Marks),
    /// An earlier create stopped before the tags.
    Untagged(Bucket),
    /// The driver may not look at the bucket, and its own account has none of this name.
    Hidden,
}

impl S3Buckets {
    pub fn new(s3: Client, driver: &str) -> Self {
        let driver = driver.into();
        Self { s3, driver }
    }

    /// Some stores answer OK to creating a bucket that the caller already has, so this comes first.
    async fn look_up(&self, name: &str) -> Result<Found, Status> {
        let found = async {
            let Some(bucket) = self.find(name).await? else {
                return Ok(Found::Nothing);
            };
            let tags = tags(&bucket).await?;
            let marks = self.marks_among(&tags);
            if marks.contains(OWNER) {
                Ok(Found::Ours(bucket, marks))
            } else if tags.is_empty() && ends_in_uid(name) && bucket.is_empty().await? {
                Ok(Found::Untagged(bucket))
            } else {
                Err(is_not_ours(name))
            }
        };
        match found.await {
            Err(status) if status.code() == Code::PermissionDenied && self.lacks(name).await => {
                Ok(Found::Hidden)
            }
            found => found,
        }
    }

    /// Whether the store lists the account's buckets, and this one is not among them.
    async fn lacks(&self, name: &str) -> bool {
        let listing = self.s3.list_buckets().prefix(name).into_paginator();
        let listed = listing.items().send().try_collect().await;
        listed.is_ok_and(|buckets| buckets.iter().all(|it| it.name() != Some(name)))
    }

    async fn make(&self, name: &str, is_hidden: bool) -> Result<Bucket, Status> {
        let bucket = Bucket::new(name, &self.s3);
        let location = (bucket.region() != "us-east-1").then(|| {
            CreateBucketConfiguration::builder()
                .location_constraint(BucketLocationConstraint::from(bucket.region()))
                .build()
        });
        let request = self.s3.create_bucket().bucket(name);
        match request
            .set_create_bucket_configuration(location)
            .send()
            .await
        {
            Ok(_) => Ok(bucket),
            // Any other conflict may be with the SDK's own first try, so its outcome is unknown.
            Err(error) if is_hidden && error.code() == Some("BucketAlreadyExists") => Err(
                Status::already_exists(format!("another account has a bucket named {name}")),
            ),
            Err(error) => Err(failed("CreateBucket")(error)),
        }
    }

    /// Replaces the bucket's tags with `kept` and `marks`.
    async fn tag(&self, bucket: &Bucket, mut kept: Vec<Tag>, marks: &[&str]) -> Result<(), Status> {
        kept.retain(|tag| !marks.contains(&tag.key()));
        let mut tagging = Tagging::builder().set_tag_set(Some(kept));
        for &key in marks {
            let tag = Tag::builder().key(key).value(&self.driver);
            tagging = tagging.tag_set(tag.build().map_err(invalid)?);
        }
        let request = bucket.s3.put_bucket_tagging().bucket(&bucket.name);
        let tagged = request.tagging(tagging.build().map_err(invalid)?).send();
        tolerating(&["NotImplemented"], tagged.await)
            .map(drop)
            .map_err(failed("PutBucketTagging"))
    }

    fn marks_among(&self, tags: &[Tag]) -> Marks {
        let ours = tags.iter().filter(|tag| tag.value() == self.driver);
        ours.map(|tag| tag.key().to_owned()).collect()
    }
}

async fn tags(bucket: &Bucket) -> Result<Vec<Tag>, Status> {
    let request = bucket.s3.get_bucket_tagging().bucket(&bucket.name);
    let found = tolerating(&["NoSuchTagSet", "NotImplemented"], request.send().await);
    let found = found.map_err(failed("GetBucketTagging"))?;
    Ok(found.map(|found| found.tag_set).unwrap_or_default())
}

#[async_trait]
impl Buckets for S3Buckets {
    async fn find(&self, name: &str) -> Result<Option<Bucket>, Status> {
        let mut bucket = Bucket::new(name, &self.s3);
        let mut head = bucket.s3.head_bucket().bucket(name).send().await;
        // AWS refuses a request for a bucket of another region, and names that region.
        let refusal = head.as_ref().err().and_then(|error| error.raw_response());
        if let Some(region) = refusal.and_then(|it| it.headers().get("x-amz-bucket-region"))
            && region != bucket.region()
        {
            bucket = bucket.in_region(region);
            head = bucket.s3.head_bucket().bucket(name).send().await;
        }
        let found = tolerating(&["NotFound", "NoSuchBucket"], head);
        Ok(found.map_err(failed("HeadBucket"))?.map(|_| bucket))
    }

    async fn create(&self, name: &str, marks: &Marks) -> Result<Created, Status> {
        let bucket = match self.look_up(name).await.map_err(untouched)? {
            Found::Ours(bucket, marks) => {
                let earlier = Some(marks);
                return Ok(Created { bucket, earlier });
            }
            Found::Untagged(bucket) => bucket,
            Found::Nothing => self.make(name, false).await?,
            Found::Hidden => self.make(name, true).await?,
        };
        let marks = Vec::from_iter(marks.iter().map(String::as_str).chain([OWNER]));
        let tagged = self.tag(&bucket, Vec::new(), &marks).await;
        tagged.map_err(half_done)?;
        let earlier = None;
        Ok(Created { bucket, earlier })
    }

    async fn marks(&self, bucket: &Bucket) -> Result<Marks, Status> {
        Ok(self.marks_among(&tags(bucket).await?))
    }

    async fn add_marks(&self, bucket: &Bucket, marks: &Marks) -> Result<(), Status> {
        let marks = Vec::from_iter(marks.iter().map(String::as_str));
        self.tag(bucket, tags(bucket).await?, &marks).await
    }

    /// The driver looks for objects itself, because SeaweedFS deletes a full bucket by default.
    async fn delete(&self, bucket: &Bucket) -> Result<(), Status> {
        if !bucket.is_empty().await? {
            return Err(is_not_empty(&bucket.name));
        }
        let deleted = bucket.s3.delete_bucket().bucket(&bucket.name).send().await;
        tolerating(&["NoSuchBucket"], deleted)
            .map(drop)
            .map_err(failed("DeleteBucket"))
    }
}
