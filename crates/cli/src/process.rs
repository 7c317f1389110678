//! Settings of the whole process, which a library must not make.

#![allow(unsafe_code)]

/// Rust's runtime opens `/dev/null` in the place of a closed standard input or output, which would
/// pass for an empty input and swallow the result. This runs first, and opens a folder there
/// instead, so that reads and writes fail.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static BEFORE_THE_RUNTIME: extern "C" fn() = keep_closed_descriptors_unusable;

extern "C" fn keep_closed_descriptors_unusable() {
    for descriptor in [libc::STDIN_FILENO, libc::STDOUT_FILENO] {
        // SAFETY: the path ends in a NUL. `open` takes the lowest free number: `descriptor`.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == -1 {
                libc::open(c"/".as_ptr(), libc::O_RDONLY);
            }
        }
    }
}

pub fn prepare() {
    // A file that grows past `ulimit -f` is to give an error, like a full disk, and no core dump.
    // SAFETY: no other thread exists yet, and ignoring a signal runs none of our code.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };

    // By default glibc keeps large freed blocks, which count against `--memory`, and reserves
    // 64 MiB of addresses for each thread, which count against `ulimit -v`.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: no other thread exists yet, and these calls only tune the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

pub fn is_ignored(signal: nix::sys::signal::Signal) -> bool {
    // SAFETY: zeros are a valid `sigaction`. Given no new action, the call only reads the current.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as libc::c_int, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Makes the code and constants of the program and its libraries take 3 to 4 MiB less of the
/// resident size. This takes a millisecond, and does nothing once a second thread has started.
pub fn shrink_resident_code() {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    if std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
        // SAFETY: the callback ignores its data, and gets the single thread that it requires.
        unsafe { libc::dl_iterate_phdr(Some(shrink_object), std::ptr::null_mut()) };
    }
}

/// Drops the unmodified pages of a loaded object's read-only segments, which return when next used.
/// No other thread may exist: one from a preloaded library could patch a page just before it goes.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
unsafe extern "C" fn shrink_object(
    object: *mut libc::dl_phdr_info,
    _size: usize,
    _data: *mut libc::c_void,
) -> libc::c_int {
    use std::{fs::File, os::unix::fs::FileExt, slice};
    /// The bits of a `pagemap` entry for a page that is present and is the file's own, not a copy.
    const UNMODIFIED: u64 = 1 << 63 | 1 << 61;

    // SAFETY: the loader passes a valid description, with that many headers.
    let (base, headers, vdso) = unsafe {
        let headers = slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
        ((*object).dlpi_addr, headers, libc::getauxval(libc::AT_SYSINFO_EHDR))
    };
    // SAFETY: this call has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let stripe = page.max(16 << 10);
    for header in headers {
        let first = base.wrapping_add(header.p_vaddr);
        // The vDSO has no file to be read from again.
        if header.p_type != libc::PT_LOAD || header.p_flags & libc::PF_W != 0 || first == vdso {
            continue;
        }
        let mut start = (first as usize).next_multiple_of(page);
        let end = ((first + header.p_filesz) as usize / page * page).max(start);
        // Linux maps 64 KiB or more around a page that returns, but stops at the end of a mapping.
        // Giving every other stripe a flag cuts the segment into small mappings.
        for at in (start + stripe..end).step_by(2 * stripe) {
            // SAFETY: this flag only keeps the pages out of core dumps.
            unsafe { libc::madvise(at as *mut _, stripe.min(end - at), libc::MADV_DONTDUMP) };
        }
        // If `pagemap` cannot be read, the entries stay zero and no page is dropped.
        let mut entries = vec![[0; 8]; (end - start) / page];
        let _ = File::open("/proc/self/pagemap")
            .and_then(|map| map.read_at(entries.as_flattened_mut(), (start / page * 8) as u64));
        let is_unmodified = |entry: &[u8; 8]| u64::from_ne_bytes(*entry) & UNMODIFIED == UNMODIFIED;
        for run in entries.chunk_by(|left, right| is_unmodified(left) == is_unmodified(right)) {
            if is_unmodified(&run[0]) {
                // SAFETY: these pages are the file's own, so the same bytes return. A text
                // relocation, a patch, a breakpoint or a uprobe makes a private copy, which stays.
                // Only a tracer can write here since the check, and would lose just its breakpoint.
                // `MADV_PAGEOUT` would need no check, but skips pages that other processes map.
                unsafe { libc::madvise(start as *mut _, run.len() * page, libc::MADV_DONTNEED) };
            }
            start += run.len() * page;
        }
    }
    0
}
