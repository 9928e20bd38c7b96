//! The errors that stop a command, and the exit codes. A failing test is data, never an `Error`.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit codes of ci-run. Users' scripts depend on them, so they never change.
pub mod exit {
    pub const GREEN: u8 = 0;
    pub const RED: u8 = 1;
    pub const BAD_INPUT: u8 = 2;
    pub const MACHINE_FAULT: u8 = 3;

    /// The exit code after a signal, by the convention of shells.
    pub fn signal(number: i32) -> u8 {
        128 + number as u8
    }
}

/// Why a command could not do its work. The variant decides the exit code.
#[derive(Debug)]
pub enum Error {
    /// The command line, project file or lists are wrong.
    Input(Vec<Diagnostic>),
    /// A command that the project defines, such as `setup`, failed.
    Failed(String),
    /// The machine is at fault, so the same command may succeed on another machine.
    Machine(String),
    /// `global_timeout` ran out before any test could start.
    OutOfTime,
    /// The signal with this number cancelled the command.
    Signal(i32),
}

impl Error {
    pub fn input(message: impl Into<String>) -> Self {
        Diagnostic::new(message).into()
    }

    /// The message without the prefix that `Display` adds, such as "machine fault:".
    pub fn message(&self) -> String {
        match self {
            Self::Input(diagnostics) => {
                let messages: Vec<String> = diagnostics.iter().map(Diagnostic::to_string).collect();
                messages.join("\n")
            }
            Self::Failed(message) | Self::Machine(message) => message.clone(),
            Self::OutOfTime => "global_timeout ran out".to_owned(),
            Self::Signal(number) => format!("stopped by signal {number}"),
        }
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Input(_) => exit::BAD_INPUT,
            Self::Failed(_) | Self::OutOfTime => exit::RED,
            Self::Machine(_) => exit::MACHINE_FAULT,
            Self::Signal(number) => exit::signal(*number),
        }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Input(vec![diagnostic])
    }
}

impl From<Vec<Diagnostic>> for Error {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        Self::Input(diagnostics)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Input(diagnostics) => {
                for diagnostic in diagnostics {
                    writeln!(f, "error: {diagnostic}")?;
                }
                Ok(())
            }
            Self::Machine(message) => writeln!(f, "machine fault: {message}"),
            _ => writeln!(f, "error: {}", self.message()),
        }
    }
}

/// Turns a failed system call into a machine fault that says what was being done.
pub trait OrMachineFault<T> {
    /// `doing` completes the message "cannot ...". It is called only after a failure.
    fn or_machine_fault<S: fmt::Display>(self, doing: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: fmt::Display> OrMachineFault<T> for Result<T, E> {
    fn or_machine_fault<S: fmt::Display>(self, doing: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|cause| {
            let action = doing();
            Error::Machine(format!("cannot {action}: {}", with_open_files_hint(cause)))
        })
    }
}

/// The text of an error, with advice added if the process has run out of file descriptors.
///
/// The `io::Error` may be wrapped in any other type, so this looks for the system's text for
/// `EMFILE`.
pub fn with_open_files_hint(cause: impl fmt::Display) -> String {
    let message = cause.to_string();
    let too_many_open_files = std::io::Error::from_raw_os_error(libc::EMFILE).to_string();
    if message.contains(&too_many_open_files) {
        return format!(
            "{message}; raise the hard limit on open files (`ulimit -Hn`), or run fewer parts"
        );
    }
    message
}

/// A line of a user's file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// The path, which is relative to the project root if the file is under that root.
    pub file: std::sync::Arc<str>,
    /// The line number, counted from 1. Zero stands for the whole file.
    pub line: u32,
    /// The text of the line, which messages quote.
    pub text: String,
}

impl Location {
    /// A file as a whole, which is shown without a line.
    pub fn whole_file(file: &str) -> Self {
        Self {
            file: file.into(),
            line: 0,
            text: String::new(),
        }
    }
}

/// A mistake in the user's input: where it is, what is wrong, and how to correct it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub location: Option<Location>,
    pub message: String,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            location: None,
            message: message.into(),
            help: None,
        }
    }

    pub fn at(self, location: Location) -> Self {
        Self {
            location: Some(location),
            ..self
        }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }
}

/// Fails if a file has a newer format version than this release knows, so that it is not misread.
pub fn refuse_newer(
    file: impl fmt::Display,
    version: Option<u64>,
    newest_known: u32,
) -> Result<(), Diagnostic> {
    let Some(version) = version else {
        return Ok(());
    };
    if version <= u64::from(newest_known) {
        return Ok(());
    }
    let message =
        format!("{file} has version {version}, and this ci-run reads up to {newest_known}");
    Err(Diagnostic::new(message).help("use a newer ci-run"))
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.location {
            Some(Location { file, line: 0, .. }) => write!(f, "{file}: {}", self.message)?,
            Some(Location { file, line, text }) => {
                write!(f, "{file}:{line}: {}\n  | {}", self.message, text.trim())?
            }
            None => f.write_str(&self.message)?,
        }
        if let Some(help) = &self.help {
            let indented = help.replace('\n', "\n        ");
            write!(f, "\n  help: {indented}")?;
        }
        Ok(())
    }
}
