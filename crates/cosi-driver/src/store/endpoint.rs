//! The S3 URL that goes into Secrets.

use aws_config::SdkConfig;
use aws_sdk_s3::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use tonic::Status;

use super::error::{unanswered, untouched};

pub enum PublicUrl {
    Given(String),
    /// AWS's own URL for the bucket's region.
    Aws {
        fips: bool,
        dual_stack: bool,
    },
}

impl PublicUrl {
    pub fn new(given: Option<String>, config: &SdkConfig) -> Self {
        let aws = Self::Aws {
            fips: config.use_fips().unwrap_or_default(),
            dual_stack: config.use_dual_stack().unwrap_or_default(),
        };
        given.map_or(aws, Self::Given)
    }

    pub async fn of(&self, region: &str) -> Result<String, Status> {
        const STEP: &str = "find the region's URL";
        let params = match self {
            Self::Given(url) => return Ok(url.clone()),
            Self::Aws { fips, dual_stack } => {
                let params = Params::builder().region(region);
                params.use_fips(*fips).use_dual_stack(*dual_stack).build()
            }
        };
        let params = params.map_err(|error| untouched(unanswered(STEP, &error)))?;
        let resolver = DefaultResolver::new();
        match resolver.resolve_endpoint(&params).await {
            Ok(endpoint) => Ok(endpoint.url().to_owned()),
            Err(error) => Err(untouched(unanswered(STEP, &*error))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn aws_has_a_domain_for_each_partition() {
        for (region, fips, expected) in [
            ("us-east-1", false, "s3.us-east-1.amazonaws.com"),
            ("cn-north-1", false, "s3.cn-north-1.amazonaws.com.cn"),
            ("us-gov-west-1", true, "s3-fips.us-gov-west-1.amazonaws.com"),
        ] {
            let dual_stack = false;
            let url = PublicUrl::Aws { fips, dual_stack }.of(region).await;
            assert_eq!(url.unwrap(), format!("https://{expected}"));
        }
    }
}
