//! Configures a client for Amazon S3.

use std::io;
use std::time::Duration;

use object_store::ClientOptions;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, resolve_bucket_region};

use super::objects::{BucketClient, convert_config_error, disable_retries};
use crate::net::{is_loopback, read_env_variable};

/// How long to wait for the instance metadata service to return the credentials of a role.
const INSTANCE_ROLE_TIMEOUT: Duration = Duration::from_secs(3);

const LOGIN_ADVICE: &str =
    "~/.aws is not read; run: eval \"$(aws configure export-credentials --format env)\"";

/// The region prefix and the DNS suffix of each AWS partition other than the commercial one.
const ISOLATED_PARTITIONS: [(&str, &str); 7] = [
    ("cn-", "amazonaws.com.cn"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("eusc-", "amazonaws.eu"),
    ("us-gov-", "amazonaws.com"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("us-isof-", "csp.hci.ic.gov"),
];

pub async fn open_bucket(name: &str, anonymous: bool) -> io::Result<BucketClient> {
    let mut builder =
        AmazonS3Builder::from_env().with_bucket_name(name).with_retry(disable_retries());
    let endpoint = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
        .iter()
        .find_map(|key| builder.get_config_value(key));
    let is_local =
        endpoint.as_ref().and_then(|url| url.parse().ok()).is_some_and(|url| is_loopback(&url));
    let allows_http =
        is_local || read_env_variable("AWS_ALLOW_HTTP").is_some_and(|value| value == "true");
    if !allows_http && endpoint.as_ref().is_some_and(|url| url.starts_with("http:")) {
        return Err(io::Error::other(
            "the S3 endpoint is plain HTTP; use HTTPS, or set AWS_ALLOW_HTTP=true",
        ));
    }
    if endpoint.is_none() {
        builder = select_region(builder, name).await;
    }
    let client_options = ClientOptions::new().with_timeout_disabled().with_allow_http(allows_http);
    let builder = builder.with_client_options(client_options);
    let signs_requests = !anonymous && has_credentials(&builder).await?;
    let store = builder.with_skip_signature(!signs_requests).build();
    Ok(BucketClient {
        store: Box::new(store.map_err(convert_config_error)?),
        root_url: format!("s3://{name}"),
        has_generations: false,
        login_advice: (!signs_requests).then_some(LOGIN_ADVICE),
    })
}

/// A bucket answers only in its own region. The look-up covers only the commercial partition, where
/// the same name may be another owner's bucket, so a region of another partition is used as it is.
async fn select_region(builder: AmazonS3Builder, bucket: &str) -> AmazonS3Builder {
    let region = builder.get_config_value(&AmazonS3ConfigKey::Region).unwrap_or_default();
    let partition = ISOLATED_PARTITIONS.iter().find(|(prefix, _)| region.starts_with(prefix));
    if let Some((_, dns_suffix)) = partition {
        return builder
            .with_endpoint(format!("https://s3.{region}.{dns_suffix}"))
            .with_virtual_hosted_style_request(false);
    }
    match resolve_bucket_region(bucket, &ClientOptions::new()).await {
        Ok(bucket_region) => builder.with_region(bucket_region),
        Err(_) => builder,
    }
}

async fn has_credentials(builder: &AmazonS3Builder) -> io::Result<bool> {
    let is_true =
        |name| read_env_variable(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let is_set = |name| read_env_variable(name).is_some();
    let credential_variables = [
        "AWS_ACCESS_KEY_ID",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ];
    if is_true("AWS_SKIP_SIGNATURE") {
        return Ok(false);
    }
    if credential_variables.into_iter().any(is_set) {
        return Ok(true);
    }
    // The client would ignore the profile and use the instance role, which is another identity.
    if is_set("AWS_PROFILE") {
        return Err(io::Error::other(format!("no AWS keys are set, and {LOGIN_ADVICE}")));
    }
    if is_true("AWS_EC2_METADATA_DISABLED") {
        return Ok(false);
    }
    let store = builder.clone().build().map_err(convert_config_error)?;
    let request = store.credentials().get_credential();
    Ok(matches!(tokio::time::timeout(INSTANCE_ROLE_TIMEOUT, request).await, Ok(Ok(_))))
}
