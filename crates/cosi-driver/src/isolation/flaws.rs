//! The attempts that show known flaws of stores. Like the others, they touch only the probe's buckets.

use aws_sdk_s3::{
    config::{
        ConfigBag, Intercept, RequestChecksumCalculation, RuntimeComponents,
        interceptors::BeforeTransmitInterceptorContextMut,
    },
    error::{BoxError, SdkError},
};
use tonic::Status;

use super::attempts::{Attempt, OBJECT, Outcome, attempt};
use crate::{
    policy::Dialect,
    store::{Bucket, Key, error::failed},
};

/// An empty object in chunks, with its checksum in a trailer.
const CHUNKED: &[u8] = b"0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n";
const EMPTY_TAR: &[u8] = &[0; 1024];

/// `key` is the read-write key of `account` for `own`. Both buckets sign as the administrator.
pub async fn try_all(
    own: &Bucket,
    other: &Bucket,
    account: &str,
    key: &Key,
    dialect: Dialect,
) -> Result<Vec<Attempt>, Status> {
    let without_secret = |id: &str| {
        let (id, secret) = (id.to_owned(), "not-the-secret-key".to_owned());
        own.with_key(&Key { id, secret })
    };
    let (writer, stranger) = (own.with_key(key), without_secret(&key.id));
    let mut attempts = vec![
        list_uploads(&writer, other).await?,
        write("write without its secret key", &stranger, false).await,
    ];
    if dialect == Dialect::Minio {
        let user = without_secret(account);
        attempts.extend([
            write("unpack an archive without its secret key", &stranger, true).await,
            write("write with only its account's name", &user, false).await,
            import_users(&writer).await,
        ]);
    }
    Ok(attempts)
}

async fn list_uploads(writer: &Bucket, other: &Bucket) -> Result<Attempt, Status> {
    let begin = other.s3.create_multipart_upload().bucket(&other.name);
    let begun = begin.key(OBJECT).send().await;
    let id = begun.map_err(failed("CreateMultipartUpload"))?.upload_id;
    let listing = writer.s3.list_multipart_uploads().bucket(&writer.name);
    let listed = listing.send().await;
    let what = "list another bucket's unfinished uploads";
    Ok(match listed {
        Ok(page) if page.uploads().iter().all(|it| it.upload_id != id) => Attempt {
            what,
            outcome: Outcome::Refused,
        },
        listed => attempt(what, "ListMultipartUploads", listed),
    })
}

/// Announces a body whose chunks have no signatures. The SDK's signer would overwrite the header.
#[derive(Debug)]
struct UnsignedChunks;

impl Intercept for UnsignedChunks {
    fn name(&self) -> &'static str {
        "UnsignedChunks"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let headers = context.request_mut().headers_mut();
        headers.insert("x-amz-content-sha256", "STREAMING-UNSIGNED-PAYLOAD-TRAILER");
        Ok(())
    }
}

/// For such a body, some stores do not check the request's own signature either.
async fn write(what: &'static str, bucket: &Bucket, is_archive: bool) -> Attempt {
    let body = if is_archive { EMPTY_TAR } else { CHUNKED };
    let put = bucket.s3.put_object().bucket(&bucket.name).key(OBJECT);
    let config = aws_sdk_s3::config::Builder::default()
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
    let put = put.body(body.to_vec().into()).customize();
    let put = put.config_override(config).mutate_request(move |request| {
        let headers = request.headers_mut();
        headers.insert("content-encoding", "aws-chunked");
        headers.insert("x-amz-decoded-content-length", "0");
        if is_archive {
            headers.insert("x-amz-meta-snowball-auto-extract", "true");
        } else {
            headers.insert("x-amz-trailer", "x-amz-checksum-crc32");
        }
    });
    let answer = put.interceptor(UnsignedChunks).send().await;
    match status_of(&answer) {
        // A store that does not know such bodies answers 400.
        Some(400 | 403) => Attempt {
            what,
            outcome: Outcome::Refused,
        },
        _ => attempt(what, "PutObject", answer),
    }
}

/// Calls MinIO's admin API, which is signed as S3 is. The body is empty, so nothing is imported,
/// and a server that complains of the body has not checked the key's rights.
async fn import_users(writer: &Bucket) -> Attempt {
    let put = writer.s3.put_object().bucket("minio");
    let answer = put.key("admin/v3/import-iam").send().await;
    let what = "import users and policies";
    let outcome = match status_of(&answer) {
        Some(403) => Outcome::Refused,
        Some(400) => Outcome::Allowed,
        _ => return attempt(what, "import-iam", answer),
    };
    Attempt { what, outcome }
}

fn status_of<T, E>(answer: &Result<T, SdkError<E>>) -> Option<u16> {
    Some(answer.as_ref().err()?.raw_response()?.status().as_u16())
}
