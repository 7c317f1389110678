//! Runs hashfold under ptrace, and lets a test decide the fate of each of its file operations.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use libc::user_regs_struct as Registers;
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Open,
    Read,
    Write,
    Sync,
    /// Renaming, linking and making a folder.
    Name,
    Close,
    Other,
}

/// Each system call, and which of its arguments is a path. Without one, the first is a descriptor.
const CALLS: &[(i64, Verb, Option<usize>)] = &[
    (libc::SYS_open, Verb::Open, Some(0)),
    (libc::SYS_openat, Verb::Open, Some(1)),
    (libc::SYS_read, Verb::Read, None),
    (libc::SYS_pread64, Verb::Read, None),
    (libc::SYS_preadv, Verb::Read, None),
    (libc::SYS_write, Verb::Write, None),
    (libc::SYS_pwrite64, Verb::Write, None),
    (libc::SYS_pwritev, Verb::Write, None),
    (libc::SYS_fsync, Verb::Sync, None),
    (libc::SYS_fdatasync, Verb::Sync, None),
    (libc::SYS_rename, Verb::Name, Some(1)),
    (libc::SYS_linkat, Verb::Name, Some(3)),
    (libc::SYS_mkdir, Verb::Name, Some(0)),
    (libc::SYS_close, Verb::Close, None),
    (libc::SYS_statx, Verb::Other, Some(1)),
    (libc::SYS_readlink, Verb::Other, Some(0)),
    (libc::SYS_faccessat, Verb::Other, Some(1)),
    (libc::SYS_access, Verb::Other, Some(0)),
    (libc::SYS_chmod, Verb::Other, Some(0)),
    (libc::SYS_fstat, Verb::Other, None),
    (libc::SYS_lseek, Verb::Other, None),
    (libc::SYS_fchmod, Verb::Other, None),
    (libc::SYS_fchown, Verb::Other, None),
    (libc::SYS_fallocate, Verb::Other, None),
    (libc::SYS_fadvise64, Verb::Other, None),
    (libc::SYS_flock, Verb::Other, None),
    (libc::SYS_getdents64, Verb::Other, None),
];

/// An operation on a pipe or on something in the test's folder, which is about to begin.
pub struct Operation {
    pub verb: Verb,
    /// Relative to the test's folder.
    pub file: PathBuf,
    pub thread: Pid,
    registers: Registers,
}

/// Puts the registers right once a call has ended.
type Mend = Box<dyn FnOnce(&mut Registers)>;

#[derive(Clone, Copy)]
pub enum Fate {
    Proceed,
    Fail(Errno),
    /// A read or write does only some of what it is asked.
    Shorten,
    /// The process gets this signal. Should its job succeed before it acts on the signal, it is
    /// kept from exiting, so that a signal that is lost cannot pass for one that came too late.
    Signal(Signal),
}

#[derive(Debug, PartialEq)]
pub enum End {
    Status(i32),
    Signal(Signal),
}

impl Operation {
    pub fn system_call(&self) -> i64 {
        self.registers.orig_rax as i64
    }

    pub fn opens_nameless_file(&self) -> bool {
        self.open_flags() & libc::O_TMPFILE == libc::O_TMPFILE
    }

    pub fn opens_folder(&self) -> bool {
        self.open_flags() & libc::O_TMPFILE == libc::O_DIRECTORY
    }

    fn open_flags(&self) -> i32 {
        match self.system_call() {
            libc::SYS_open => self.registers.rsi as i32,
            libc::SYS_openat => self.registers.rdx as i32,
            _ => 0,
        }
    }

    /// For a `preadv`: the file, and the offset and length of its first buffer.
    pub fn target(&self) -> (File, u64, u64) {
        let path = format!("/proc/{}/fd/{}", self.thread, self.registers.rdi);
        let len = ptrace::read(self.thread, (self.registers.rsi + 8) as _).unwrap();
        (File::options().read(true).write(true).open(path).unwrap(), self.registers.r10, len as u64)
    }

    fn see(thread: Pid, registers: Registers, folder: &Path) -> Option<Operation> {
        let &(_, verb, path) = CALLS.iter().find(|call| call.0 == registers.orig_rax as i64)?;
        let arguments = [registers.rdi, registers.rsi, registers.rdx, registers.r10];
        let path = match path.map(|index| string_at(thread, arguments[index])) {
            Some(path) if !path.is_empty() => folder.join(path),
            _ => fs::read_link(format!("/proc/{thread}/fd/{}", registers.rdi)).ok()?,
        };
        // The standard library takes closing a folder for infallible.
        if verb == Verb::Close && path.is_dir() {
            return None;
        }
        let is_pipe = path.to_str()?.starts_with("pipe:");
        let file = if is_pipe { "pipe".into() } else { path.strip_prefix(folder).ok()?.into() };
        Some(Operation { verb, file, thread, registers })
    }

    fn impose(self, fate: Fate) -> Option<Mend> {
        let Operation { thread, registers: before, .. } = self;
        match fate {
            Fate::Proceed => None,
            Fate::Signal(signal) => {
                kill(thread, signal).unwrap();
                None
            }
            Fate::Fail(errno) => {
                set_registers(thread, Registers { orig_rax: u64::MAX, ..before });
                Some(Box::new(move |after| after.rax = -(errno as i64) as u64))
            }
            Fate::Shorten if matches!(self.system_call(), libc::SYS_preadv | libc::SYS_pwritev) => {
                let first_len = (before.rsi + 8) as ptrace::AddressType;
                // With an empty first buffer the call would return 0, which means the end of the file.
                let len = Some(ptrace::read(thread, first_len).unwrap()).filter(|&len| len > 0)?;
                ptrace::write(thread, first_len, len - len / 3).unwrap();
                set_registers(thread, Registers { rdx: 1, ..before });
                Some(Box::new(move |after| {
                    after.rdx = before.rdx;
                    ptrace::write(thread, first_len, len).unwrap();
                }))
            }
            Fate::Shorten => {
                let rdx = before.rdx - before.rdx / 3;
                set_registers(thread, Registers { rdx, ..before });
                Some(Box::new(move |after| after.rdx = before.rdx))
            }
        }
    }
}

/// A fault may fail to be imposed only because the thread has been killed meanwhile.
fn set_registers(thread: Pid, registers: Registers) {
    let result = ptrace::setregs(thread, registers);
    assert!(matches!(result, Ok(()) | Err(Errno::ESRCH)), "{result:?}");
}

fn string_at(thread: Pid, address: u64) -> String {
    let mut bytes = [0; 512];
    let _ =
        File::open(format!("/proc/{thread}/mem")).and_then(|it| it.read_at(&mut bytes, address));
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap()).into_owned()
}

pub fn trace(
    mut command: Command,
    folder: &Path,
    mut decide: impl FnMut(&Operation) -> Fate,
) -> End {
    // SAFETY: these are plain system calls, which a forked child may make.
    let child = unsafe {
        command.pre_exec(|| {
            // A shell has its background jobs ignore this.
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            // A run that hangs is ended, and so fails its test.
            libc::alarm(100);
            Ok(ptrace::traceme()?)
        })
    };
    let process =
        Pid::from_raw(child.current_dir(folder).process_group(0).spawn().unwrap().id() as i32);
    drop(command);
    waitpid(process, None).unwrap();
    let options =
        Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_TRACECLONE | Options::PTRACE_O_EXITKILL;
    ptrace::setoptions(process, options).unwrap();
    ptrace::syscall(process, None).unwrap();

    let (mut under_way, mut is_signalled) = (HashMap::new(), false);
    // The child has a group of its own, so that no other child of the test is waited for.
    let (group, flags) = (Pid::from_raw(-process.as_raw()), Some(WaitPidFlag::__WALL));
    loop {
        let (thread, signal) = match waitpid(group, flags).unwrap() {
            WaitStatus::Exited(pid, status) if pid == process => return End::Status(status),
            WaitStatus::Signaled(pid, signal, _) if pid == process => return End::Signal(signal),
            WaitStatus::Stopped(thread, signal) => {
                (thread, Some(signal).filter(|&signal| signal != Signal::SIGSTOP))
            }
            WaitStatus::PtraceEvent(thread, ..) => (thread, None),
            WaitStatus::PtraceSyscall(thread) => {
                let Ok(mut registers) = ptrace::getregs(thread) else { continue };
                match under_way.remove(&thread) {
                    None => {
                        let call = (registers.orig_rax as i64, registers.rdi);
                        if is_signalled && call == (libc::SYS_exit_group, 0) {
                            let orig_rax = libc::SYS_pause as u64;
                            set_registers(thread, Registers { orig_rax, ..registers });
                        }
                        let operation = Operation::see(thread, registers, folder);
                        let fate = operation.as_ref().map(&mut decide);
                        is_signalled |= matches!(fate, Some(Fate::Signal(_)));
                        let mend = operation.zip(fate).and_then(|(it, fate)| it.impose(fate));
                        under_way.insert(thread, mend);
                    }
                    Some(Some(mend)) => {
                        mend(&mut registers);
                        set_registers(thread, registers);
                    }
                    Some(None) => {}
                }
                (thread, None)
            }
            _ => continue,
        };
        // It may have been killed meanwhile.
        let _ = ptrace::syscall(thread, signal);
    }
}
