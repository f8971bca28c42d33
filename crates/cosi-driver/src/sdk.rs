//! The AWS SDK's settings.

use std::time::Duration;

use anyhow::{Result, ensure};
use aws_config::{
    BehaviorVersion, SdkConfig,
    ecs::EcsCredentialsProvider,
    environment::{EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider},
    imds::credentials::ImdsCredentialsProvider,
    meta::{credentials::CredentialsProviderChain, region::RegionProviderChain},
    profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider},
    provider_config::ProviderConfig,
    timeout::TimeoutConfig,
    web_identity_token::WebIdentityTokenCredentialsProvider,
};
use aws_smithy_http_client::{Builder, Connector, proxy::ProxyConfig, tls};
use aws_smithy_runtime_api::client::http::HttpConnectorSettings;

const TLS: tls::Provider = tls::Provider::Rustls(tls::rustls_provider::CryptoMode::Ring);

const ENDPOINT: &str = "AWS_ENDPOINT_URL";
const ENDPOINTS: [&str; 4] = [
    ENDPOINT,
    "AWS_ENDPOINT_URL_S3",
    "AWS_ENDPOINT_URL_IAM",
    "AWS_ENDPOINT_URL_STS",
];

/// Connects through the proxy in `HTTPS_PROXY` or `HTTP_PROXY`, apart from the hosts in `NO_PROXY`.
pub fn connector(settings: Option<&HttpConnectorSettings>) -> Connector {
    let mut connector = Connector::builder().tls_provider(TLS);
    connector.set_connector_settings(settings.cloned());
    connector.proxy_config(ProxyConfig::from_env()).build()
}

/// Fails on an endpoint that is no URL, for which the SDK would send its requests to AWS.
pub async fn config() -> Result<SdkConfig> {
    let get = |name: &str| Some(std::env::var_os(name)?.into_string().unwrap_or_default());
    ctrl_common::endpoints::check(&ENDPOINTS, get)?;
    let config = load().await;
    // The SDK's parser is stricter about hosts, and drops an address such as 10.0.0.256.
    let is_ignored = get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
        .is_some_and(|it| it.eq_ignore_ascii_case("true"));
    ensure!(
        get(ENDPOINT).is_none() || is_ignored || config.endpoint_url().is_some(),
        "{ENDPOINT} has an invalid host, or the AWS profile sets ignore_configured_endpoint_urls"
    );
    Ok(config)
}

/// The SDK's usual sources, except that the EC2 metadata service has to be asked for: by default
/// a driver without credentials would take its node's.
async fn load() -> SdkConfig {
    let version = BehaviorVersion::latest();
    let http = Builder::new().build_with_connector_fn(|settings, _| connector(settings));
    let providers = ProviderConfig::without_region()
        .with_http_client(http.clone())
        .with_behavior_version(Some(version));
    let region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(
            ProfileFileRegionProvider::builder()
                .configure(&providers)
                .build(),
        )
        .or_else("us-east-1")
        .region()
        .await;
    let providers = providers.with_region(region.clone());
    // These sources are local to the node, and their answers are not for a proxy to see.
    let direct = Builder::new().tls_provider(TLS).build_https();
    let local = providers.clone().with_http_client(direct);
    let mut credentials = CredentialsProviderChain::first_try(
        "Environment",
        EnvironmentVariableCredentialsProvider::new(),
    )
    .or_else(
        "Profile",
        ProfileFileCredentialsProvider::builder()
            .configure(&providers)
            .build(),
    )
    .or_else(
        "WebIdentityToken",
        WebIdentityTokenCredentialsProvider::builder()
            .configure(&providers)
            .build(),
    )
    .or_else(
        "EcsContainer",
        EcsCredentialsProvider::builder().configure(&local).build(),
    );
    if allows_metadata_service(std::env::var("AWS_EC2_METADATA_DISABLED").ok().as_deref()) {
        credentials = credentials.or_else(
            "Ec2InstanceMetadata",
            ImdsCredentialsProvider::builder().configure(&local).build(),
        );
    }
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(10))
        .operation_timeout(Duration::from_secs(45));
    aws_config::defaults(version)
        .http_client(http)
        .region(region)
        .credentials_provider(credentials)
        .timeout_config(timeouts.build())
        .load()
        .await
}

fn allows_metadata_service(disabled: Option<&str>) -> bool {
    disabled.is_some_and(|disabled| disabled.eq_ignore_ascii_case("false"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_endpoint_is_unset_or_an_http_url() {
        let good = [
            "http://127.0.0.1:9000",
            "https://s3.test/a/",
            "http://[::1]",
            "http://[::1]:1",
        ];
        let bad = [
            "",
            "127.0.0.1:9000",
            "s3.test:9000",
            "s3.test",
            "s3://b",
            "http://",
            "http://:1",
            "http://a:x",
            "http://a:65536",
            " http://a",
        ];
        for name in super::ENDPOINTS {
            let check = |url: &str| {
                ctrl_common::endpoints::check(&super::ENDPOINTS, |it| {
                    (it == name).then(|| url.to_owned())
                })
            };
            for url in good {
                check(url).expect(url);
            }
            for url in bad {
                let error = check(url).expect_err(url).to_string();
                assert!(error.starts_with(&format!("{name} must start")), "{error}");
            }
        }
    }

    #[test]
    fn the_metadata_service_is_off_unless_asked_for() {
        let settings = [None, Some(""), Some("true"), Some("0"), Some("False")];
        assert_eq!(
            settings.map(super::allows_metadata_service),
            [false, false, false, false, true]
        );
    }
}
