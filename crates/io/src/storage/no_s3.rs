//! Stands in for S3 in a build without that feature.

use std::io;
use std::ops::Range;

pub(super) enum Object {}
pub(super) struct Upload(Object);

pub fn abort_uploads() {}

impl Object {
    pub fn new(_bucket: &str, _key: &str) -> io::Result<Object> {
        Err(io::Error::other("this build cannot reach S3; build with the feature `s3`"))
    }

    pub fn head(&self) -> io::Result<(u64, String)> {
        match *self {}
    }

    pub fn get(&self, _range: Range<u64>, _version: &str) -> io::Empty {
        match *self {}
    }

    pub fn count_children(&self, _most: usize) -> io::Result<usize> {
        match *self {}
    }

    pub fn delete_children(&self, _names: &[String]) -> io::Result<()> {
        match *self {}
    }

    pub fn upload(self, _name: String) -> Upload {
        Upload(self)
    }
}

impl Upload {
    pub fn write(&mut self, _bytes: &[u8]) -> io::Result<usize> {
        match self.0 {}
    }

    pub fn finish(self) -> io::Result<()> {
        match self.0 {}
    }
}
