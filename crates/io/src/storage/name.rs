//! Tells paths from URLs. A name that starts with `./` or `/` is always a path.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;
use percent_encoding::percent_decode;

pub(super) const S3_PREFIX: &str = "s3://";

/// The path or the `s3://BUCKET/KEY` that a user's name stands for.
pub fn resolve(name: &Path) -> io::Result<Cow<'_, Path>> {
    let Some((scheme, rest)) = split_scheme(name.as_os_str().as_bytes()) else {
        return Ok(name.into());
    };
    let owned = |bytes: Vec<u8>| Ok(Cow::Owned(OsString::from_vec(bytes).into()));
    let problem = match &*scheme.to_ascii_lowercase() {
        b"s3" | b"s3a" | b"s3n" => match rest.strip_prefix(b"//") {
            Some(object) if object.first().is_some_and(|&byte| byte != b'/') => {
                return owned([S3_PREFIX.as_bytes(), object].concat());
            }
            _ => "it names no bucket; write s3://BUCKET/KEY".into(),
        },
        b"file" => match path_on_this_host(rest) {
            Some(path) => return owned(percent_decode(path).collect()),
            None => "it names a host; write file:///PATH, with three slashes".into(),
        },
        b"http" | b"https" | b"ftp" => {
            format!("the scheme {}:// is not supported; download the file", scheme.as_bstr())
        }
        _ => format!(
            "the scheme {}:// is not supported; mount that storage, or use a copy",
            scheme.as_bstr()
        ),
    };
    // A folder's name may end in a colon.
    if Path::new(OsStr::from_bytes(&[scheme, b":"].concat())).is_dir() {
        return Ok(name.into());
    }
    Err(io::Error::new(io::ErrorKind::Unsupported, problem))
}

/// As [`resolve`], but refuses S3.
pub fn local_path(name: &Path) -> io::Result<Cow<'_, Path>> {
    let path = resolve(name)?;
    if super::Location::is_in_s3(&path) {
        let problem = "the scheme s3:// is not supported here, but only for inputs and for a \
                       cluster's parts and work; name a path";
        return Err(io::Error::new(io::ErrorKind::Unsupported, problem));
    }
    Ok(path)
}

/// True if a user's name leads to `folder` or into it, or would once that is made.
pub fn is_within(name: &Path, folder: &Path) -> bool {
    let [name, folder] = [name, folder].map(|name| {
        let path = resolve(name).ok()?;
        if super::Location::is_in_s3(&path) {
            return Some(path.into_owned());
        }
        follow(PathBuf::new(), &std::path::absolute(path).ok()?, &mut 0)
    });
    name.zip(folder).is_some_and(|(name, folder)| name.starts_with(folder))
}

/// Resolves `path` from `place`. Unlike `canonicalize`, it follows dangling links.
fn follow(mut place: PathBuf, path: &Path, links: &mut usize) -> Option<PathBuf> {
    const MOST_LINKS: usize = 40;
    for component in path.components() {
        if component == Component::ParentDir {
            place.pop();
        } else if let Ok(target) = place.join(component).read_link() {
            *links = Some(*links + 1).filter(|&links| links <= MOST_LINKS)?;
            place = follow(place, &target, links)?;
        } else {
            place.push(component);
        }
    }
    Some(place)
}

/// One slash is enough, since Hadoop writes `file:/a` and `hdfs:/a`.
fn split_scheme(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let (scheme, rest) = name.split_once_str(":")?;
    let is_scheme = scheme.first()?.is_ascii_alphabetic()
        && scheme.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte));
    (is_scheme && rest.starts_with(b"/")).then_some((scheme, rest))
}

/// The path in what follows `file:`, by RFC 8089.
fn path_on_this_host(rest: &[u8]) -> Option<&[u8]> {
    let Some(host_and_path) = rest.strip_prefix(b"//") else { return Some(rest) };
    let path = host_and_path.strip_prefix(b"localhost").unwrap_or(host_and_path);
    path.starts_with(b"/").then_some(path)
}
