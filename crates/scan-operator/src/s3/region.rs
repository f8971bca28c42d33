//! The region that requests to the bucket are signed for.

use aws_sdk_s3::{Client, config::http::HttpResponse};
use ctrl_common::Failure;

use super::{Endpoint, USE, failed, status};

pub const DEFAULT: &str = "us-east-1";
const HEADER: &str = "x-amz-bucket-region";

/// Asks the store through a client of any region.
pub async fn of(client: &Client, endpoint: &Endpoint, bucket: &str) -> Result<String, Failure> {
    // AWS names the region here even to a caller who has no right on the bucket itself.
    let told = match Box::pin(client.head_bucket().bucket(bucket).send()).await {
        Ok(reply) => reply.bucket_region,
        Err(error) => match error.raw_response() {
            Some(reply) => named_in(reply),
            None => return Err(failed(error)),
        },
    };
    if let Some(region) = told.filter(|region| !region.is_empty()) {
        return Ok(region);
    }
    // Other stores may name the region only in their answer to this call, or in its refusal.
    let told = match Box::pin(client.get_bucket_location().bucket(bucket).send()).await {
        Ok(reply) => {
            let location = reply.location_constraint;
            Some(location.map_or(String::new(), |it| it.as_str().to_owned()))
        }
        Err(error) if matches!(status(&error), Some(200 | 301 | 400 | 403 | 405 | 501)) => {
            error.raw_response().and_then(named_in)
        }
        Err(error) => return Err(failed(error)),
    };
    let region = interpret(told.as_deref(), endpoint.is_aws()).map(str::to_owned);
    let cause = "it does not tell the bucket's region; name the region's host in S3_ENDPOINT";
    region.ok_or_else(|| Failure::retry(USE, cause))
}

fn named_in(reply: &HttpResponse) -> Option<String> {
    let body = String::from_utf8_lossy(reply.body().bytes().unwrap_or_default());
    let in_body = body
        .split_once("<Region>")
        .and_then(|(_, rest)| rest.split('<').next());
    reply.headers().get(HEADER).or(in_body).map(str::to_owned)
}

/// A store that names no region gets the default. AWS does not, as a wrong guess lasts until a restart.
fn interpret(location: Option<&str>, is_aws: bool) -> Option<&str> {
    match location {
        None if is_aws => None,
        None | Some("") => Some(DEFAULT),
        Some("EU") => Some("eu-west-1"),
        region => region,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_is_never_guessed_on_aws() {
        for (location, is_aws, expected) in [
            (None, true, None),
            (None, false, Some(DEFAULT)),
            (Some(""), true, Some(DEFAULT)),
            (Some("EU"), true, Some("eu-west-1")),
            (Some("garage"), false, Some("garage")),
        ] {
            assert_eq!(interpret(location, is_aws), expected, "{location:?}");
        }
    }
}
