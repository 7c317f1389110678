//! Blocking access to S3, through `object_store`.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, mem};

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use hashfold_engine::lock;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{ClientConfigKey, GetOptions, MultipartUpload, ObjectStore, ObjectStoreExt};
use tokio::runtime::Runtime;

use crate::bytes::Changed;

/// S3 takes 10,000 parts, so an object can have 78 GiB.
const PART_BYTES: usize = 8 << 20;
/// The usual limit of 30 seconds on a request would include all of a long download.
const REQUEST_TIME: Duration = Duration::from_secs(365 * 86_400);
/// Servers repeat these in their refusals.
const SECRETS: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

struct Bucket {
    store: AmazonS3,
    runtime: Runtime,
}

impl Bucket {
    fn connect(name: &str) -> io::Result<Bucket> {
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(name);
        if !names_credentials(&builder) {
            return Err(io::Error::other(
                "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                 AWS_METADATA_ENDPOINT for an instance's role, or AWS_SKIP_SIGNATURE=true",
            ));
        }
        for (key, time) in [
            (ClientConfigKey::Timeout, REQUEST_TIME),
            (ClientConfigKey::ReadTimeout, Duration::from_secs(120)),
        ] {
            builder =
                builder.with_config(AmazonS3ConfigKey::Client(key), format!("{}s", time.as_secs()));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Bucket { store: builder.build().map_err(plain)?, runtime })
    }

    fn wait<T>(&self, work: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        self.runtime.block_on(work).map_err(plain)
    }
}

/// Without any, the client would ask the cloud's metadata address unbidden.
fn names_credentials(builder: &AmazonS3Builder) -> bool {
    use AmazonS3ConfigKey::*;
    let has = |key| builder.get_config_value(&key).is_some();
    [AccessKeyId, ContainerCredentialsRelativeUri, MetadataEndpoint].into_iter().any(has)
        || has(WebIdentityTokenFile) && has(RoleArn)
        || has(ContainerCredentialsFullUri) && has(ContainerAuthorizationTokenFile)
        || builder.get_config_value(&SkipSignature).is_some_and(|value| value == "true")
}

fn plain(error: object_store::Error) -> io::Error {
    match error {
        object_store::Error::NotFound { .. } => {
            io::Error::new(io::ErrorKind::NotFound, "no such object or bucket")
        }
        object_store::Error::Precondition { .. } => Changed("changed").into(),
        _ => {
            // The body of a refusal may quote the request, with its token.
            let mut text = error.to_string().split("<?xml").next().unwrap_or_default().to_owned();
            for secret in SECRETS.iter().filter_map(|name| env::var(name).ok()) {
                if !secret.is_empty() {
                    text = text.replace(&secret, "[hidden]");
                }
            }
            io::Error::other(text)
        }
    }
}

pub(super) struct Object {
    bucket: Arc<Bucket>,
    key: Path,
}

impl Object {
    pub fn new(bucket: &str, key: &str) -> io::Result<Object> {
        static CONNECTED: Mutex<BTreeMap<String, Arc<Bucket>>> = Mutex::new(BTreeMap::new());
        let mut connected = lock(&CONNECTED);
        if !connected.contains_key(bucket) {
            connected.insert(bucket.to_owned(), Bucket::connect(bucket)?.into());
        }
        Ok(Object {
            bucket: connected[bucket].clone(),
            key: Path::parse(key).map_err(io::Error::other)?,
        })
    }

    /// The length and the entity tag.
    pub fn head(&self) -> io::Result<(u64, String)> {
        let meta = self.bucket.wait(self.bucket.store.head(&self.key))?;
        Ok((meta.size, meta.e_tag.ok_or_else(|| io::Error::other("the server gives no ETag"))?))
    }

    pub fn get(&self, range: Range<u64>, version: &str) -> io::Result<Download> {
        let left = range.end - range.start;
        let options = GetOptions {
            range: Some(range.into()),
            if_match: Some(version.to_owned()),
            ..GetOptions::default()
        };
        let chunks =
            self.bucket.wait(self.bucket.store.get_opts(&self.key, options))?.into_stream();
        Ok(Download { bucket: self.bucket.clone(), chunks, chunk: Bytes::new(), left })
    }

    pub fn has_children(&self) -> io::Result<bool> {
        let mut children = self.bucket.store.list(Some(&self.key));
        Ok(self.bucket.wait(async { children.next().await.transpose() })?.is_some())
    }

    pub fn delete(&self) -> io::Result<()> {
        self.bucket.wait(self.bucket.store.delete(&self.key))
    }

    pub fn upload(self, name: String) -> Upload {
        Upload { object: self, name, buffer: Vec::new(), parts: None }
    }
}

pub(super) struct Download {
    bucket: Arc<Bucket>,
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
    left: u64,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && self.left > 0 {
            let next = self.bucket.wait(async { self.chunks.next().await.transpose() })?;
            self.chunk = next.ok_or_else(|| io::Error::other("the download ended too soon"))?;
            self.left = self.left.saturating_sub(self.chunk.len() as u64);
        }
        let count = self.chunk.len().min(buffer.len());
        self.chunk.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

pub(super) struct Upload {
    object: Object,
    name: String,
    buffer: Vec<u8>,
    /// Begun once there is more than one part.
    parts: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == PART_BYTES {
            self.send_part().map_err(|error| self.named(&error))?;
        }
        let count = bytes.len().min(PART_BYTES - self.buffer.len());
        self.buffer.reserve_exact(PART_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn send_part(&mut self) -> io::Result<()> {
        let Object { bucket, key } = &self.object;
        let parts = match &mut self.parts {
            Some(parts) => parts,
            None => self.parts.insert(bucket.wait(bucket.store.put_multipart(key))?),
        };
        bucket.wait(parts.put_part(mem::take(&mut self.buffer).into()))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.complete().map_err(|error| self.named(&error))
    }

    fn complete(&mut self) -> io::Result<()> {
        if self.parts.is_some() {
            self.send_part()?;
        }
        let Object { bucket, key } = &self.object;
        match &mut self.parts {
            Some(parts) => bucket.wait(parts.complete()),
            None => bucket.wait(bucket.store.put(key, mem::take(&mut self.buffer).into())),
        }?;
        self.parts = None;
        Ok(())
    }

    fn named(&self, error: &io::Error) -> io::Error {
        io::Error::other(format!("{}: {error}", self.name))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(parts) = &mut self.parts {
            let _ = self.object.bucket.wait(parts.abort());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_or_half_an_identity_is_no_credential() {
        let builder = AmazonS3Builder::new().with_endpoint("http://127.0.0.1:1");
        assert!(!names_credentials(&builder));
        assert!(!names_credentials(&builder.clone().with_config(AmazonS3ConfigKey::RoleArn, "a")));
        assert!(names_credentials(&builder.with_access_key_id("a")));
    }
}
