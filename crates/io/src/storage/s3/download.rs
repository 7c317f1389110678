//! Reads a range of one version of an object, and resumes for as long as bytes arrive.
//!
//! `object_store` resumes too, but only ten times for a request, and only in its first three
//! minutes. When it gives up, a new request asks for the rest.

use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use object_store::{GetOptions, ObjectStore};

use super::bucket::Object;
use super::error::{explain, is_refusal};
use crate::error::Changed;

/// A download fails when this many requests in a row have ended without a further byte.
const MOST_FAILURES: usize = 3;

pub(crate) struct Download {
    object: Object,
    version: String,
    /// The bytes that have yet to arrive.
    range: Range<u64>,
    /// The body of the response that is under way.
    chunks: Option<BoxStream<'static, object_store::Result<Bytes>>>,
    chunk: Bytes,
}

impl Download {
    pub(super) fn new(object: Object, range: Range<u64>, version: String) -> Download {
        Download { object, version, range, chunks: None, chunk: Bytes::new() }
    }

    fn next_chunk(&mut self) -> io::Result<Bytes> {
        use object_store::Error::{NotFound, Precondition};
        let (bucket, mut failures) = (self.object.bucket.clone(), 0);
        loop {
            let error = match bucket.runtime.block_on(self.receive()) {
                Ok(chunk) => return Ok(chunk),
                Err(error) => error,
            };
            // Only a new request's refusal is final: a retry's signature may have expired.
            let is_new_request = self.chunks.take().is_none();
            if matches!(error, NotFound { .. } | Precondition { .. })
                || is_new_request && is_refusal(&error)
            {
                return Err(explain(error));
            }
            failures += 1;
            if failures == MOST_FAILURES {
                let (offset, cause) = (self.range.start, explain(error));
                return Err(io::Error::other(format!(
                    "the download broke off at byte {offset}, and cannot be resumed: {cause}"
                )));
            }
        }
    }

    async fn receive(&mut self) -> object_store::Result<Bytes> {
        let chunks = match &mut self.chunks {
            Some(chunks) => chunks,
            None => {
                let options = GetOptions {
                    range: Some(self.range.clone().into()),
                    if_match: Some(self.version.clone()),
                    ..GetOptions::default()
                };
                let response = self.object.bucket.store.get_opts(&self.object.key, options).await?;
                // Some servers and proxies ignore the condition.
                if response.meta.e_tag.as_ref().is_some_and(|tag| *tag != self.version) {
                    let (path, source) = (self.object.key.to_string(), Changed("changed").into());
                    return Err(object_store::Error::Precondition { path, source });
                }
                self.chunks.insert(response.into_stream())
            }
        };
        let ended = || object_store::Error::Generic {
            store: "S3",
            source: "the answer ended early".into(),
        };
        chunks.next().await.ok_or_else(ended)?
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && !self.range.is_empty() {
            self.chunk = self.next_chunk()?;
            self.range.start += self.chunk.len() as u64;
        }
        let count = self.chunk.len().min(buffer.len());
        self.chunk.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
