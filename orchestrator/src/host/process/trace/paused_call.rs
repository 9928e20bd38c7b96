//! Works out what a paused system call is about to do, from the memory of its caller.

use std::ffi::{CStr, OsString};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::calls::{ARCHITECTURE, Call, NOTE_DESCRIPTOR, PathArgument, traced_calls};
use super::events::{Access, Peer};
use crate::host::syscall::check_errno;

/// No page is smaller, so a read within such a block never runs into unmapped memory.
const BLOCK_BYTES: u64 = 4096;

/// The contents of these folders are the kernel's, and differ from moment to moment.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

/// A call that waits for the listener.
pub struct PausedCall(pub libc::seccomp_notif);

/// What a call means for the trace.
pub enum Meaning {
    Paths(Vec<(Access, PathBuf)>),
    Connected(Peer),
    Note(String),
    Unseen(&'static str),
}

impl PausedCall {
    pub fn thread(&self) -> i32 {
        self.0.pid as i32
    }

    pub fn makes_link(&self) -> bool {
        matches!(self.call(), Some(Call::Link(_)))
    }

    fn call(&self) -> Option<Call> {
        let number = libc::c_long::from(self.0.data.nr);
        traced_calls().find_map(|(traced, call)| (traced == number).then_some(call))
    }

    pub fn meaning(&self) -> Meaning {
        if Some(self.0.data.arch) != ARCHITECTURE {
            return Meaning::Unseen("is a program for another architecture");
        }
        let Some(call) = self.call() else {
            return Meaning::Paths(Vec::new());
        };
        match self.decode(call) {
            Ok(meaning) => meaning,
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                Meaning::Unseen("keeps its memory private")
            }
            // The caller has died, or the call is about to fail for a bad pointer or descriptor.
            Err(_) => Meaning::Paths(Vec::new()),
        }
    }

    fn decode(&self, call: Call) -> io::Result<Meaning> {
        let mut paths = Vec::new();
        let mut add = |argument, classify: &dyn Fn(bool) -> Access| -> io::Result<()> {
            if let Some(path) = self.path(argument)? {
                paths.push((classify(path.exists()), path));
            }
            Ok(())
        };
        let if_found = |access| move |exists| if exists { access } else { Access::Missing };
        match call {
            Call::Examine(PathArgument {
                folder: Some(folder),
                path,
            }) if self.argument(folder) as i32 == NOTE_DESCRIPTOR => {
                let text = self.read_string(self.argument(path))?;
                return Ok(Meaning::Note(String::from_utf8_lossy(&text).into_owned()));
            }
            Call::Unseen(reason) => return Ok(Meaning::Unseen(reason)),
            Call::Open { path, flags } => {
                let flags = self.argument(flags) as i32;
                add(path, &|exists| access_of_open(flags, exists))?;
            }
            Call::OpenWithStruct(path) => {
                let mut flags = [0; size_of::<u64>()];
                self.read_memory(self.argument(2), &mut flags)?;
                let flags = u64::from_ne_bytes(flags) as i32;
                add(path, &|exists| access_of_open(flags, exists))?;
            }
            Call::Execute(path) => add(path, &if_found(Access::Executed))?,
            Call::Examine(path) | Call::ExamineUnlessOpen { path, .. } => {
                add(path, &if_found(Access::Examined))?;
            }
            Call::Create(path) | Call::Link(path) => add(path, &|exists| match exists {
                true => Access::Examined,
                false => Access::Created,
            })?,
            Call::Move { from, to } => {
                add(from, &if_found(Access::Read))?;
                add(to, &|_| Access::Created)?;
            }
            Call::Connect => {
                let mut address = [0; size_of::<libc::sockaddr_storage>()];
                let length = address.len().min(self.argument(2) as u32 as usize);
                self.read_memory(self.argument(1), &mut address[..length])?;
                if let Some(peer) = peer_of(&address) {
                    return Ok(Meaning::Connected(peer));
                }
            }
            Call::List => {
                let folder = self.folder(self.argument(0) as i32)?;
                if !belongs_to_kernel(&folder) {
                    paths.push((Access::Listed, folder));
                }
            }
        }
        Ok(Meaning::Paths(paths))
    }

    fn argument(&self, index: usize) -> u64 {
        self.0.data.args[index]
    }

    /// The absolute path, or `None` if it is of no interest.
    fn path(&self, argument: PathArgument) -> io::Result<Option<PathBuf>> {
        let bytes = self.read_string(self.argument(argument.path))?;
        if bytes.is_empty() {
            return Ok(None);
        }
        let mut path = PathBuf::from(OsString::from_vec(bytes));
        if path.is_relative() {
            let descriptor = argument.folder.map(|index| self.argument(index) as i32);
            path = self
                .folder(descriptor.unwrap_or(libc::AT_FDCWD))?
                .join(path);
        }
        Ok((!belongs_to_kernel(&path)).then_some(path))
    }

    fn folder(&self, descriptor: i32) -> io::Result<PathBuf> {
        let thread = self.thread();
        std::fs::read_link(match descriptor {
            libc::AT_FDCWD => format!("/proc/{thread}/cwd"),
            _ => format!("/proc/{thread}/fd/{descriptor}"),
        })
    }

    /// Reads up to the first NUL.
    fn read_string(&self, mut address: u64) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        let mut buffer = [0; BLOCK_BYTES as usize];
        loop {
            let block = &mut buffer[..(BLOCK_BYTES - address % BLOCK_BYTES) as usize];
            self.read_memory(address, block)?;
            if let Some(end) = block.iter().position(|&byte| byte == 0) {
                text.extend(&block[..end]);
                return Ok(text);
            }
            text.extend(&*block);
            address += block.len() as u64;
        }
    }

    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let local = libc::iovec {
            iov_base: buffer.as_mut_ptr().cast(),
            iov_len: buffer.len(),
        };
        let remote = libc::iovec {
            iov_base: address as *mut libc::c_void,
            iov_len: buffer.len(),
        };
        // SAFETY: the call writes only into `buffer`.
        let count = unsafe { libc::process_vm_readv(self.thread(), &local, 1, &remote, 1, 0) };
        check_errno(count as i32).map(drop)
    }
}

/// Shared memory in `/dev/shm` is an ordinary folder, in which some people keep checkouts.
fn belongs_to_kernel(path: &Path) -> bool {
    KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm")
}

/// Reads a `sockaddr` that is padded with zeros. An abstract Unix socket gives `None`.
fn peer_of(address: &[u8]) -> Option<Peer> {
    let (family, rest) = address.split_first_chunk()?;
    let port = u16::from_be_bytes(*rest.first_chunk()?);
    let ip = match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => IpAddr::from(*rest[2..].first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest[6..].first_chunk::<16>()?),
        libc::AF_UNIX => {
            let path = CStr::from_bytes_until_nul(rest).ok()?;
            return (!path.is_empty()).then(|| Peer::File(path.to_string_lossy().into_owned()));
        }
        _ => return None,
    };
    Some(Peer::Network(SocketAddr::new(ip.to_canonical(), port)))
}

fn access_of_open(flags: i32, exists: bool) -> Access {
    let has = |flag: i32| flags & flag != 0;
    if !exists {
        return if has(libc::O_CREAT) {
            Access::Created
        } else {
            Access::Missing
        };
    }
    if has(libc::O_DIRECTORY | libc::O_PATH | libc::O_EXCL) {
        Access::Examined
    } else if has(libc::O_TRUNC) {
        Access::Created
    } else if has(libc::O_WRONLY) {
        Access::Changed
    } else {
        Access::Read
    }
}

#[cfg(test)]
mod tests {
    use libc::{O_APPEND, O_CREAT, O_DIRECTORY, O_EXCL, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY};

    use super::*;

    #[test]
    fn an_open_counts_as_a_read_whenever_old_content_can_be_seen() {
        for (flags, exists, access) in [
            (O_RDONLY, true, Access::Read),
            (O_RDONLY, false, Access::Missing),
            (O_RDWR | O_CREAT, true, Access::Read),
            (O_RDWR | O_CREAT, false, Access::Created),
            (O_RDWR | O_CREAT | O_TRUNC, true, Access::Created),
            (O_WRONLY | O_CREAT | O_APPEND, true, Access::Changed),
            (O_WRONLY | O_CREAT | O_EXCL, true, Access::Examined),
            (O_RDONLY | O_DIRECTORY, true, Access::Examined),
        ] {
            assert_eq!(access_of_open(flags, exists), access, "{flags:o}");
        }
    }
}
