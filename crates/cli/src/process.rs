//! Settings of the whole process, which a library must not make.

#![allow(unsafe_code)]

pub fn prepare() {
    // SAFETY: no other thread exists yet, and ignoring a signal runs none of our code.
    // A file past `ulimit -f` then gives an error, like a full disk, and not a core dump.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };

    // By default glibc keeps large freed blocks, and reserves 64 MiB of addresses for each thread.
    // The one would count against `--memory`, and the other against `ulimit -v`.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: as above; these only tune the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
