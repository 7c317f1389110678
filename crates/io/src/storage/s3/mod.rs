//! Blocking access to S3, through `object_store`.

mod bucket;
mod download;
mod error;
mod upload;

use std::io;
use std::ops::Range;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

pub(super) use bucket::Object;
use bucket::S3Bucket;
use download::Download;
pub(super) use upload::Upload;
pub use upload::abort_uploads;

impl Object {
    pub fn new(bucket: &str, key: &str) -> io::Result<Object> {
        let key = Path::parse(key).map_err(io::Error::other)?;
        Ok(Object { bucket: S3Bucket::named(bucket)?, key })
    }

    /// The length and the entity tag.
    pub fn head(&self) -> io::Result<(u64, String)> {
        let Object { bucket, key } = self;
        if key.is_root() {
            return Err(error::not_found());
        }
        let meta = bucket.wait(async {
            match bucket.store.head(key).await {
                // A response to HEAD has no body, so only a GET gives the reason for a refusal.
                Err(refusal) if error::is_refusal(&refusal) => {
                    Err(bucket.store.get_range(key, 0..1).await.err().unwrap_or(refusal))
                }
                response => response,
            }
        })?;
        Ok((meta.size, meta.e_tag.ok_or_else(|| io::Error::other("the server gives no ETag"))?))
    }

    pub fn get(&self, range: Range<u64>, version: &str) -> Download {
        Download::new(self.clone(), range, version.to_owned())
    }

    /// Counts the objects under this key and a slash, up to `most`.
    pub fn count_children(&self, most: usize) -> io::Result<usize> {
        let children = self.bucket.store.list(Some(&self.key)).take(most);
        Ok(self.bucket.wait(children.try_collect::<Vec<_>>())?.len())
    }

    pub fn delete_children(&self, names: &[String]) -> io::Result<()> {
        let keys: Vec<_> = names.iter().map(|name| Ok(self.key.clone().join(&**name))).collect();
        let deleted = self.bucket.store.delete_stream(stream::iter(keys).boxed());
        let outcomes: Vec<_> = self.bucket.runtime.block_on(deleted.collect());
        outcomes.into_iter().try_for_each(|outcome| match outcome {
            Ok(_) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(failure) => Err(error::explain(failure)),
        })
    }

    pub fn upload(self, name: String) -> Upload {
        Upload::new(self, name)
    }
}
