//! Reads and writes whole files, with errors that are worded for the user.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::text::decode;
use crate::error::{Diagnostic, Error, Location, OrMachineFault, Result, refuse_newer};

/// The size limit for files that people write.
const MAX_MIB: u64 = 64;

/// Reads a file that people write. It is UTF-8, unless a byte-order mark names another encoding.
pub fn read_text(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(|cause| unreadable(path, &cause))?;
    read_stream(file, path)
}

/// Like [`read_text`], but for a stream. Messages refer to the stream as `path`.
pub fn read_stream(stream: impl Read, path: &Path) -> Result<String> {
    let max_bytes = MAX_MIB << 20;
    let mut bytes = Vec::new();
    stream
        .take(max_bytes + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| unreadable(path, &cause))?;
    if bytes.len() as u64 > max_bytes {
        let message = format!("is larger than the limit of {MAX_MIB} MiB");
        return Err(file_diagnostic(path, message).into());
    }
    decode_strictly(path, &bytes)
}

/// Reads a file that ci-run wrote. There is no size limit, because a large run writes large files.
pub fn read_generated_text(path: &Path) -> Result<String> {
    // A device or a pipe may never end, so the size limit still applies to those.
    if !path.is_file() {
        return read_text(path);
    }
    let bytes = std::fs::read(path).map_err(|cause| unreadable(path, &cause))?;
    decode_strictly(path, &bytes)
}

/// Decodes a file's bytes, and fails with the line number if any of them are invalid.
fn decode_strictly(path: &Path, bytes: &[u8]) -> Result<String> {
    let decoded = decode(bytes);
    if !decoded.has_invalid_bytes {
        return Ok(decoded.text.into_owned());
    }
    let line_index = decoded
        .text
        .lines()
        .position(|line| line.contains(char::REPLACEMENT_CHARACTER));
    let line_number = line_index.unwrap_or(0) + 1;
    let message = format!("line {line_number} is not valid {}", decoded.encoding);
    Err(file_diagnostic(path, message)
        .help("save it as UTF-8")
        .into())
}

/// Reads one of ci-run's JSON files. `kind` names it in messages, as in "a plan".
///
/// The version is read first and on its own, because a newer version may have any shape.
pub fn read_versioned<T: DeserializeOwned>(
    path: &Path,
    kind: &str,
    newest_known: u32,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Head {
        version: u64,
    }

    let text = read_generated_text(path)?;
    let file = path.display();
    let malformed = |cause| Diagnostic::new(format!("{file} is not {kind} of ci-run: {cause}"));
    let head: Head = serde_json::from_str(&text).map_err(malformed)?;
    refuse_newer(&file, Some(head.version), newest_known)?;
    Ok(serde_json::from_str(&text).map_err(malformed)?)
}

/// Whether there is certainly nothing at the path.
///
/// Unlike `!path.exists()`, this is false for a broken link, and when permission is denied.
pub fn is_absent(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(_) => false,
        Err(cause) => matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
    }
}

/// Whether the folder is a Python virtual environment or a conda environment.
pub fn is_python_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").exists()
}

/// The device and inode numbers, which tell whether two paths lead to the same file.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileId(u64, u64);

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

/// Replaces a file atomically, so that neither a reader nor a crash finds it half written.
pub fn replace_file(
    path: &Path,
    write_content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    write_and_rename(path, write_content).or_machine_fault(|| format!("write {}", path.display()))
}

fn write_and_rename(
    path: &Path,
    write_content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    // A temporary file is private by default. With this mode the umask decides, as for any file.
    let temporary = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    let mut writer = BufWriter::new(temporary);
    write_content(&mut writer)?;
    writer.into_inner()?.persist(path)?;
    Ok(())
}

/// Writes a new file, and fails if the file exists already.
pub fn create_file(path: &Path, text: &str) -> Result<()> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.or_machine_fault(|| format!("write {}", path.display()))
}

/// The path as messages show it: relative to `root` if it is under `root`, and otherwise unchanged.
pub fn display_relative(path: &Path, root: &Path) -> String {
    let relative = path.strip_prefix(root).unwrap_or(path);
    relative.display().to_string()
}

/// The error for an input file that cannot be read.
pub fn unreadable(path: &Path, cause: &io::Error) -> Error {
    file_diagnostic(path, format!("cannot be read: {cause}")).into()
}

/// A diagnostic about a file as a whole.
fn file_diagnostic(path: &Path, message: String) -> Diagnostic {
    let current_dir = std::env::current_dir().unwrap_or_default();
    Diagnostic::new(message).at(Location::whole_file(&display_relative(path, &current_dir)))
}

/// Replaces the text of a file that people write, or creates the file. Its encoding, its byte-order
/// mark, its permissions and any link that leads to it stay as they are.
pub fn rewrite_text(path: &Path, text: &str) -> Result<()> {
    let Ok(target) = path.canonicalize() else {
        return create_file(path, text);
    };
    let old = std::fs::read(&target).map_err(|cause| unreadable(path, &cause))?;
    let (encoding, mark_length) = Encoding::for_bom(&old).unwrap_or((UTF_8, 0));
    let mut bytes = old[..mark_length].to_vec();
    // encoding_rs reads UTF-16, but does not write it.
    if encoding == UTF_16LE {
        bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    } else if encoding == UTF_16BE {
        bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
    } else {
        bytes.extend(text.as_bytes());
    }
    let doing = || format!("write {}", path.display());
    let permissions = target.metadata().or_machine_fault(doing)?.permissions();
    replace_file(&target, |file| file.write_all(&bytes))?;
    std::fs::set_permissions(&target, permissions).or_machine_fault(doing)
}
