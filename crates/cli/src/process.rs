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

pub fn is_ignored(signal: nix::sys::signal::Signal) -> bool {
    // SAFETY: zeros are a valid action, and with no new one the call only fills in the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as libc::c_int, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Lets go of the pages of code and constants that loading and flag parsing have touched. They
/// would take several MiB of the smallest budgets. Those still needed come back by themselves.
pub fn release_start_up_code() {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    // SAFETY: the callback has the type that the call demands, and uses no data.
    unsafe {
        libc::dl_iterate_phdr(Some(release_segments), std::ptr::null_mut());
    }
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
unsafe extern "C" fn release_segments(
    object: *mut libc::dl_phdr_info,
    _size: usize,
    _data: *mut libc::c_void,
) -> libc::c_int {
    // SAFETY: the loader passes a valid description, with that many headers. A segment that is
    // not writable holds only its file's bytes, so dropping its whole pages changes nothing.
    unsafe {
        let (object, page) = (&*object, libc::sysconf(libc::_SC_PAGESIZE) as u64);
        for segment in std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) {
            let first = object.dlpi_addr + segment.p_vaddr;
            let (start, end) =
                (first.next_multiple_of(page), (first + segment.p_filesz) / page * page);
            if segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0 && start < end {
                libc::madvise(start as *mut _, (end - start) as usize, libc::MADV_DONTNEED);
            }
        }
    }
    0
}
