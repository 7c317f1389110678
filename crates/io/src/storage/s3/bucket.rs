//! One client for each bucket, set up from the environment.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use hashfold_engine::lock;
use object_store::ClientConfigKey;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use tokio::runtime::Runtime;

use super::error::explain;

/// The default limit of 30 seconds on a request would cover all of a long download.
const REQUEST_TIMEOUT: &str = "365days";
const READ_TIMEOUT: &str = "120s";

pub(super) struct S3Bucket {
    pub store: AmazonS3,
    pub runtime: Runtime,
}

#[derive(Clone)]
pub(crate) struct Object {
    pub(super) bucket: Arc<S3Bucket>,
    pub(super) key: Path,
}

impl S3Bucket {
    pub fn named(name: &str) -> io::Result<Arc<S3Bucket>> {
        static CONNECTED: Mutex<BTreeMap<String, Arc<S3Bucket>>> = Mutex::new(BTreeMap::new());
        let mut connected = lock(&CONNECTED);
        if !connected.contains_key(name) {
            connected.insert(name.to_owned(), S3Bucket::connect(name)?.into());
        }
        Ok(connected[name].clone())
    }

    fn connect(name: &str) -> io::Result<S3Bucket> {
        let builder = AmazonS3Builder::from_env()
            .with_bucket_name(name)
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT)
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout), READ_TIMEOUT);
        if !has_credentials(&builder) {
            return Err(io::Error::other(
                "the environment has no credentials, and profiles in ~/.aws are not read; set \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_METADATA_ENDPOINT for an \
                 instance's role, or AWS_SKIP_SIGNATURE=true for a public bucket",
            ));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(S3Bucket { store: builder.build().map_err(explain)?, runtime })
    }

    pub fn wait<T>(&self, work: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        self.runtime.block_on(work).map_err(explain)
    }
}

/// True if credentials are configured. Without any, the client would query the metadata address.
fn has_credentials(builder: &AmazonS3Builder) -> bool {
    use AmazonS3ConfigKey::*;
    let has = |key| builder.get_config_value(&key).is_some();
    [AccessKeyId, ContainerCredentialsRelativeUri, MetadataEndpoint].into_iter().any(has)
        || has(WebIdentityTokenFile) && has(RoleArn)
        || has(ContainerCredentialsFullUri) && has(ContainerAuthorizationTokenFile)
        || builder.get_config_value(&SkipSignature).is_some_and(|value| value == "true")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_or_half_an_identity_is_no_credential() {
        let builder = AmazonS3Builder::new().with_endpoint("http://127.0.0.1:1");
        assert!(!has_credentials(&builder));
        assert!(!has_credentials(&builder.clone().with_config(AmazonS3ConfigKey::RoleArn, "a")));
        assert!(has_credentials(&builder.with_access_key_id("a")));
    }
}
