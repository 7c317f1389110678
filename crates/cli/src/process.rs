//! Settings of the whole process, which a library must not make.

#![allow(unsafe_code)]

/// Rust's runtime opens `/dev/null` in the place of a closed standard input or output, which would
/// pass for an empty input and swallow the result. This runs before it, and opens a folder there.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static BEFORE_THE_RUNTIME: extern "C" fn() = keep_closed_descriptors_unusable;

extern "C" fn keep_closed_descriptors_unusable() {
    for descriptor in [libc::STDIN_FILENO, libc::STDOUT_FILENO] {
        // SAFETY: the path ends in a NUL. `open` takes the lowest free number, which is this one.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == -1 {
                libc::open(c"/".as_ptr(), libc::O_RDONLY);
            }
        }
    }
}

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
///
/// Linux maps 64 KiB or more around each page that comes back, but stops at the end of a mapping.
/// `sparingly` cuts the mappings into small ones, which halves what returns and takes a millisecond.
pub fn release_start_up_code(mut sparingly: bool) {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    // SAFETY: the callback has the type that the call demands, and takes its data for a `bool`.
    unsafe {
        libc::dl_iterate_phdr(Some(release_segments), (&raw mut sparingly).cast());
    }
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
unsafe extern "C" fn release_segments(
    object: *mut libc::dl_phdr_info,
    _size: usize,
    sparingly: *mut libc::c_void,
) -> libc::c_int {
    const STRIPE_BYTES: usize = 16 << 10;
    // SAFETY: the loader passes a valid description, with that many headers. A segment that is
    // not writable holds only its file's bytes, so dropping its whole pages changes nothing, and
    // core dumps leave it out anyway.
    unsafe {
        let (object, page) = (&*object, libc::sysconf(libc::_SC_PAGESIZE) as usize);
        let stripe = STRIPE_BYTES.max(page);
        for segment in std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) {
            let first = (object.dlpi_addr + segment.p_vaddr) as usize;
            let start = first.next_multiple_of(page);
            let end = (first + segment.p_filesz as usize) / page * page;
            if segment.p_type != libc::PT_LOAD || segment.p_flags & libc::PF_W != 0 || start >= end
            {
                continue;
            }
            libc::madvise(start as *mut _, end - start, libc::MADV_DONTNEED);
            if *sparingly.cast::<bool>() {
                // Neighbours with different flags are separate mappings.
                for at in (start + stripe..end).step_by(2 * stripe) {
                    libc::madvise(at as *mut _, stripe.min(end - at), libc::MADV_DONTDUMP);
                }
            }
        }
    }
    0
}
