//! Asks the system for free memory, a folder for temporary files, and a file's writer.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, getrlimit};

/// The free memory that is assumed if the system does not report it.
const ASSUMED_FREE: u64 = 4 << 30;

/// The least of what the machine, the cgroup and `ulimit` leave to this process.
pub(crate) fn memory_left() -> usize {
    let kibibytes =
        |file, name| read_number(Path::new(file), name).map(|kibibytes| kibibytes << 10);
    let under_limit = |resource, used| {
        let limit = getrlimit(resource).current?;
        Some(limit.saturating_sub(kibibytes("/proc/self/status", used).unwrap_or(0)))
    };
    let machine = machine_left().unwrap_or(ASSUMED_FREE);
    let cgroups = read_text(Path::new("/proc/self/cgroup")).unwrap_or_default();
    let limits = [
        cgroup_left(Path::new("/sys/fs/cgroup"), &cgroups),
        under_limit(Resource::As, "VmSize:"),
        under_limit(Resource::Data, "VmData:"),
    ];
    limits.into_iter().flatten().fold(machine, u64::min).try_into().unwrap_or(usize::MAX)
}

#[cfg(not(target_os = "macos"))]
fn machine_left() -> Option<u64> {
    read_number(Path::new("/proc/meminfo"), "MemAvailable:").map(|kibibytes| kibibytes << 10)
}

#[cfg(target_os = "macos")]
fn machine_left() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    Some(system.available_memory()).filter(|&bytes| bytes > 0)
}

/// A quarter of the files that may be open. Eight are few enough for `ulimit -n 32`.
pub(crate) fn most_open_inputs() -> usize {
    getrlimit(Resource::Nofile).current.map_or(1024, |files| (files / 4).clamp(8, 1024)) as usize
}

/// The room under the tightest limit of our cgroup and those above it. Cached files count as room,
/// since the kernel drops them first. Files in a tmpfs and shared memory (`shmem`) do not.
fn cgroup_left(mount: &Path, cgroups: &str) -> Option<u64> {
    let rooms = cgroups.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (root, limit, uses): (_, _, &[_]) = match controllers {
            "" => (mount.to_owned(), "memory.max", &["anon", "shmem", "slab_unreclaimable"]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join(controllers), "memory.limit_in_bytes", &["total_rss", "total_shmem"])
            }
            _ => return None,
        };
        let room = |group: &Path| {
            let group = root.join(group);
            let limit: u64 = read_text(&group.join(limit))?.trim().parse().ok()?;
            // Version 1 writes a huge number for no limit.
            (limit < 1 << 60).then_some(())?;
            let used = uses.iter().filter_map(|name| read_number(&group.join("memory.stat"), name));
            Some(limit.saturating_sub(used.sum()))
        };
        Path::new(path).ancestors().filter_map(room).min()
    });
    rooms.min()
}

/// The kernel's files tell no length, and so would be read in many small pieces.
fn read_text(file: &Path) -> Option<String> {
    let mut text = String::with_capacity(4096);
    File::open(file).ok()?.take(u64::MAX).read_to_string(&mut text).ok().map(|_| text)
}

/// The number after `name` on the line of `file` that starts with it.
fn read_number(file: &Path, name: &str) -> Option<u64> {
    read_text(file)?.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

/// A process that has the file open for writing, among those that `/proc` shows to this user.
pub(crate) fn writer_of(canonical_path: &Path) -> Option<u32> {
    // Reading a descriptor's link cannot hang on a dead mount, as following it could. The link's
    // own mode tells what the descriptor is open for.
    let writes = |link: fs::DirEntry| {
        fs::read_link(link.path()).is_ok_and(|path| path == canonical_path)
            && link.metadata().is_ok_and(|link| !link.permissions().readonly())
    };
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let id = process.file_name().to_str()?.parse().ok()?;
        fs::read_dir(process.path().join("fd")).ok()?.flatten().any(writes).then_some(id)
    })
}

/// `TMPDIR`, or else a usual folder that is on disk: spilling to memory would defeat the budget.
pub(crate) fn temp_dir() -> PathBuf {
    if let Some(dir) = env::var_os("TMPDIR").filter(|dir| !dir.is_empty()) {
        return dir.into();
    }
    let writable = |dir: &&str| rustix::fs::access(*dir, rustix::fs::Access::WRITE_OK).is_ok();
    ["/tmp", "/var/tmp", "."]
        .into_iter()
        .filter(writable)
        .find(|dir| is_on_disk(dir))
        .unwrap_or("/tmp")
        .into()
}

#[cfg(target_os = "linux")]
fn is_on_disk(dir: &str) -> bool {
    const TMPFS_AND_RAMFS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
    rustix::fs::statfs(dir).is_ok_and(|system| !TMPFS_AND_RAMFS.contains(&(system.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
fn is_on_disk(_dir: &str) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn left(files: &[(&str, &str)], cgroups: &str) -> Option<u64> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::create_dir_all(mount.path().join(name).parent().unwrap()).unwrap();
            fs::write(mount.path().join(name), text).unwrap();
        }
        cgroup_left(mount.path(), cgroups)
    }

    #[test]
    fn the_tightest_cgroup_above_us_counts() {
        let files = [
            ("a/memory.max", "1000\n"),
            ("a/memory.stat", "anon 300\nfile 600\n"),
            ("a/b/memory.max", "max\n"),
        ];
        assert_eq!(left(&files, "0::/a/b\n"), Some(700));
        assert_eq!(left(&files, "0::/\n"), None);
    }

    #[test]
    fn shared_memory_is_not_room() {
        let files = [
            ("memory.max", "1000\n"),
            ("memory.stat", "anon 100\nfile 800\nshmem 600\n"),
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.stat", "total_cache 800\ntotal_rss 100\ntotal_shmem 700\n"),
        ];
        assert_eq!(left(&files, "0::/\n"), Some(300));
        assert_eq!(left(&files, "4:memory:/\n"), Some(200));
    }

    #[test]
    fn a_container_sees_its_version_1_cgroup_as_the_root() {
        let files = [
            ("memory/memory.limit_in_bytes", "500\n"),
            ("memory/memory.stat", "rss 1\ntotal_rss 100\n"),
        ];
        assert_eq!(left(&files, "5:cpu:/x\n4:memory:/docker/1\n"), Some(400));
    }
}
