//! The system calls that are traced, and what their arguments mean.

use std::ffi::CString;

use libc::c_long;

/// `faccessat` on this descriptor, which cannot exist, sends its path to the trace as a note. A
/// note thus has an exact place among its sender's other events, and needs no descriptor or file.
pub const NOTE_DESCRIPTOR: i32 = -4242;

/// Adds a text to the trace of this process's tree. Returns false if the tree is not traced.
pub fn send_note(text: &str) -> bool {
    let Ok(text) = CString::new(text) else {
        return false;
    };
    // SAFETY: the call only reads the string.
    unsafe { libc::syscall(libc::SYS_faccessat, NOTE_DESCRIPTOR, text.as_ptr(), 0) == 0 }
}

/// Which arguments of a call hold a path.
#[derive(Clone, Copy)]
pub struct PathArgument {
    /// The descriptor of the folder at which a relative path starts. With `None`, it starts at the
    /// working directory.
    pub folder: Option<usize>,
    pub path: usize,
}

/// What a call does. The numbers are indexes of its arguments.
#[derive(Clone, Copy)]
pub enum Call {
    Open {
        path: PathArgument,
        flags: usize,
    },
    /// `openat2`, whose third argument points to its flags.
    OpenWithStruct(PathArgument),
    Execute(PathArgument),
    Examine(PathArgument),
    /// Like `Examine`, but with `AT_EMPTY_PATH` the call is about an open file, and is not traced.
    ExamineUnlessOpen {
        path: PathArgument,
        flags: usize,
    },
    /// The call fails if the path exists.
    Create(PathArgument),
    /// Like `Create`, for a symbolic link.
    Link(PathArgument),
    /// A rename or a hard link.
    Move {
        from: PathArgument,
        to: PathArgument,
    },
    /// The first argument is the descriptor of the folder.
    List,
    /// The second argument points to a socket's address, and the third is its length.
    Connect,
    /// The text completes "a process ...".
    Unseen(&'static str),
}

const fn path(path: usize) -> PathArgument {
    PathArgument { folder: None, path }
}

const fn path_at(folder: usize) -> PathArgument {
    PathArgument {
        folder: Some(folder),
        path: folder + 1,
    }
}

/// What a process does that enters a container.
pub const CHANGED_MOUNTS: &str = "changed which files it sees";
const OTHER_MOUNTS: Call = Call::Unseen(CHANGED_MOUNTS);

#[rustfmt::skip]
const COMMON_CALLS: &[(c_long, Call)] = &[
    (libc::SYS_openat, Call::Open { path: path_at(0), flags: 2 }),
    (libc::SYS_newfstatat, Call::ExamineUnlessOpen { path: path_at(0), flags: 3 }),
    (libc::SYS_statx, Call::ExamineUnlessOpen { path: path_at(0), flags: 2 }),
    (libc::SYS_openat2, Call::OpenWithStruct(path_at(0))),
    (libc::SYS_getdents64, Call::List),
    (libc::SYS_execve, Call::Execute(path(0))),
    (libc::SYS_execveat, Call::Execute(path_at(0))),
    (libc::SYS_faccessat, Call::Examine(path_at(0))),
    (libc::SYS_faccessat2, Call::Examine(path_at(0))),
    (libc::SYS_readlinkat, Call::Examine(path_at(0))),
    (libc::SYS_unlinkat, Call::Examine(path_at(0))),
    (libc::SYS_fchmodat, Call::Examine(path_at(0))),
    (libc::SYS_chdir, Call::Examine(path(0))),
    (libc::SYS_mkdirat, Call::Create(path_at(0))),
    (libc::SYS_mknodat, Call::Create(path_at(0))),
    (libc::SYS_symlinkat, Call::Link(path_at(1))),
    (libc::SYS_linkat, Call::Move { from: path_at(0), to: path_at(2) }),
    (libc::SYS_renameat2, Call::Move { from: path_at(0), to: path_at(2) }),
    (libc::SYS_connect, Call::Connect),
    (libc::SYS_io_uring_setup, Call::Unseen("used io_uring")),
    (libc::SYS_chroot, OTHER_MOUNTS),
    (libc::SYS_pivot_root, OTHER_MOUNTS),
    (libc::SYS_mount, OTHER_MOUNTS),
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER_CALLS: &[(c_long, Call)] = &[
    (libc::SYS_open, Call::Open { path: path(0), flags: 1 }),
    (libc::SYS_stat, Call::Examine(path(0))),
    (libc::SYS_lstat, Call::Examine(path(0))),
    (libc::SYS_access, Call::Examine(path(0))),
    (libc::SYS_readlink, Call::Examine(path(0))),
    (libc::SYS_unlink, Call::Examine(path(0))),
    (libc::SYS_rmdir, Call::Examine(path(0))),
    (libc::SYS_chmod, Call::Examine(path(0))),
    (libc::SYS_getdents, Call::List),
    (libc::SYS_creat, Call::Create(path(0))),
    (libc::SYS_mkdir, Call::Create(path(0))),
    (libc::SYS_symlink, Call::Link(path(1))),
    (libc::SYS_link, Call::Move { from: path(0), to: path(1) }),
    (libc::SYS_rename, Call::Move { from: path(0), to: path(1) }),
    (libc::SYS_renameat, Call::Move { from: path_at(0), to: path_at(2) }),
];

/// The `libc` crate lacks the number of `renameat` for some targets on Arm.
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(c_long, Call)] = &[(
    38,
    Call::Move {
        from: path_at(0),
        to: path_at(2),
    },
)];

/// The kernel's `AUDIT_ARCH` value for this binary's calls, or `None` if their numbers are unknown.
pub const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xC000_003E)
} else if cfg!(target_arch = "aarch64") {
    Some(0xC000_00B7)
} else {
    None
};

/// Each traced call with its number.
pub fn traced_calls() -> impl Iterator<Item = (c_long, Call)> {
    COMMON_CALLS.iter().chain(OLDER_CALLS).copied()
}
