//! Reads a user's file as text, and replaces a file at one stroke.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::text::{Decoded, decode};
use crate::error::{Diagnostic, Error, Location, OrMachine, Result, refuse_newer};

const MAX_MIB: u64 = 64;

/// A file that people write: UTF-8, or what a byte-order mark announces.
pub fn read_text(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(|cause| unreadable(path, &cause))?;
    read_stream(file, path)
}

/// As [`read_text`], for a stream that messages call `path`.
pub fn read_stream(stream: impl Read, path: &Path) -> Result<String> {
    let limit = MAX_MIB << 20;
    let mut bytes = Vec::new();
    stream
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| unreadable(path, &cause))?;
    if bytes.len() as u64 > limit {
        return Err(about(path, format!("is larger than the limit of {MAX_MIB} MiB")).into());
    }
    decode_strictly(path, &bytes)
}

/// A file that ci-run wrote, which is as large as the run made it.
pub fn read_own_text(path: &Path) -> Result<String> {
    // A device or a pipe may never end.
    if !path.is_file() {
        return read_text(path);
    }
    decode_strictly(
        path,
        &std::fs::read(path).map_err(|cause| unreadable(path, &cause))?,
    )
}

fn decode_strictly(path: &Path, bytes: &[u8]) -> Result<String> {
    let Decoded {
        text,
        encoding,
        has_invalid_bytes,
    } = decode(bytes);
    if has_invalid_bytes {
        let line = text
            .lines()
            .position(|line| line.contains(char::REPLACEMENT_CHARACTER))
            .unwrap_or(0)
            + 1;
        return Err(about(path, format!("line {line} is not valid {encoding}"))
            .help("save it as UTF-8")
            .into());
    }
    Ok(text.into_owned())
}

/// One of our JSON files. Its version is read first, since a newer one may have any shape.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, what: &str, known: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Head {
        version: u64,
    }
    let text = read_own_text(path)?;
    let wrong = |cause| {
        Diagnostic::new(format!(
            "{} is not {what} of ci-run: {cause}",
            path.display()
        ))
    };
    refuse_newer(
        path.display(),
        Some(serde_json::from_str::<Head>(&text).map_err(wrong)?.version),
        known,
    )?;
    Ok(serde_json::from_str(&text).map_err(wrong)?)
}

/// Unlike `!path.exists()`, false for a broken link and for a path that may not be looked at.
pub fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|cause| {
        matches!(
            cause.kind(),
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
        )
    })
}

/// Whether the folder is a virtual environment, or one of conda's.
pub fn is_environment(folder: &Path) -> bool {
    ["pyvenv.cfg", "conda-meta"]
        .iter()
        .any(|mark| folder.join(mark).exists())
}

/// A reader, or a crash, never meets half of the new content.
pub fn replace_file(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let written = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
        .and_then(|file| {
            let mut buffered = BufWriter::new(file);
            fill(&mut buffered)?;
            buffered.into_inner()?.persist(path)?;
            Ok(())
        });
    written.or_machine(|| format!("write {}", path.display()))
}

/// Fails rather than replace a file.
pub fn create_file(path: &Path, text: &str) -> Result<()> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.or_machine(|| format!("write {}", path.display()))
}

/// How messages name a file: relative to `root` where it lies under it.
pub fn shown(path: &Path, root: &Path) -> String {
    path.strip_prefix(root)
        .unwrap_or(path)
        .display()
        .to_string()
}

pub fn unreadable(path: &Path, cause: &std::io::Error) -> Error {
    about(path, format!("cannot be read: {cause}")).into()
}

fn about(path: &Path, message: String) -> Diagnostic {
    let file = shown(path, &std::env::current_dir().unwrap_or_default()).into();
    Diagnostic::new(message).at(Location {
        file,
        line: 0,
        text: String::new(),
    })
}
