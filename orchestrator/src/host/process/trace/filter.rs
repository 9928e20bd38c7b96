//! The seccomp filter that sends a thread's traced calls to a listener.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{sock_filter, sock_fprog};

use super::calls::{ARCHITECTURE, Call, traced_calls};
use crate::host::syscall::check_errno;

/// Offsets in the kernel's `seccomp_data`.
const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const ARGUMENTS_OFFSET: u32 = 16;

/// The first kernel that lets a listener continue a call.
const OLDEST_KERNEL: (u32, u32) = (5, 5);

/// Returns the reason if trees cannot be traced here.
pub fn check_support() -> Result<(), String> {
    let uname = rustix::system::uname();
    let release = uname.release().to_string_lossy();
    let mut numbers = release
        .split(|character: char| !character.is_ascii_digit())
        .map(|number| number.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST_KERNEL {
        return Err(format!("Linux {release} is older than 5.5"));
    }
    // A filter cannot be removed, so the trial gets a thread of its own.
    match std::thread::spawn(|| install(false)).join() {
        Ok(Ok(_listener)) => Ok(()),
        Ok(Err(cause)) if cause.raw_os_error() == Some(libc::EBUSY) => {
            Err("another program traces this one through seccomp already".into())
        }
        Ok(Err(cause)) => Err(format!("the kernel refuses a seccomp filter: {cause}")),
        Err(_) => Err("the trial of a seccomp filter failed".into()),
    }
}

/// Puts the calling thread and its future children under the filter. Returns the listener's end.
pub fn install(with_connections: bool) -> io::Result<OwnedFd> {
    let architecture = ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?;
    let program = program(architecture, with_connections);
    match install_program(&program) {
        // Only a process that may administer the system can do without this promise, under which
        // `sudo` stops working.
        Err(cause) if cause.raw_os_error() == Some(libc::EACCES) => {
            rustix::thread::set_no_new_privs(true)?;
            install_program(&program)
        }
        result => result,
    }
}

fn install_program(program: &[sock_filter]) -> io::Result<OwnedFd> {
    let program = sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut(),
    };
    let install_with = |flags: libc::c_ulong| {
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: the kernel only reads the program, and returns a new descriptor.
        unsafe {
            let listener = libc::syscall(libc::SYS_seccomp, mode, flags, &program);
            Ok(OwnedFd::from_raw_fd(check_errno(listener as i32)?))
        }
    };
    // Without the first flag, which needs Linux 5.19, a signal makes a paused call fail. Without
    // the second, older kernels turn on a mitigation that slows all of the tree's code.
    let keep_speed = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    install_with(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV | keep_speed)
        .or_else(|_: io::Error| install_with(keep_speed))
}

fn program(architecture: u32, with_connections: bool) -> Vec<sock_filter> {
    let notify = finish(libc::SECCOMP_RET_USER_NOTIF);
    let allow = finish(libc::SECCOMP_RET_ALLOW);
    // A 32-bit program has other numbers, so the listener hears of all its calls.
    let mut program = vec![
        load(ARCHITECTURE_OFFSET),
        jump(libc::BPF_JEQ, architecture, 1, 0),
        notify,
        load(NUMBER_OFFSET),
    ];
    for (number, call) in traced_calls() {
        let actions = match call {
            Call::Connect if !with_connections => continue,
            Call::ExamineUnlessOpen { flags, .. } => vec![
                load(ARGUMENTS_OFFSET + 8 * flags as u32),
                jump(libc::BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1),
                allow,
                notify,
            ],
            _ => vec![notify],
        };
        program.push(jump(libc::BPF_JEQ, number as u32, 0, actions.len() as u8));
        program.extend(actions);
    }
    program.push(allow);
    program
}

fn load(offset: u32) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

fn finish(action: u32) -> sock_filter {
    instruction(libc::BPF_RET | libc::BPF_K, action)
}

fn jump(comparison: u32, value: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter {
        jt: skip_if_true,
        jf: skip_if_false,
        ..instruction(libc::BPF_JMP | comparison | libc::BPF_K, value)
    }
}

fn instruction(code: u32, operand: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k: operand,
    }
}
