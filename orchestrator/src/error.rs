//! Why a command could not do its work. A failing test is data, never an `Error`.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit codes are an API.
pub mod exit {
    pub const GREEN: u8 = 0;
    pub const RED: u8 = 1;
    pub const BAD_INPUT: u8 = 2;
    pub const MACHINE_FAULT: u8 = 3;

    pub fn signal(number: i32) -> u8 {
        128 + number as u8
    }
}

#[derive(Debug)]
pub enum Error {
    /// The command line, project file or lists are wrong.
    Input(Vec<Diagnostic>),
    /// A step of the project's own, such as `setup`, failed.
    Failed(String),
    /// Worth another try on another machine.
    Machine(String),
    /// `global_timeout` ran out before any test could start.
    OutOfTime,
    Signal(i32),
}

impl Error {
    pub fn input(message: impl Into<String>) -> Self {
        Diagnostic::new(message).into()
    }

    /// Without the word that says which kind it is.
    pub fn message(&self) -> String {
        match self {
            Self::Input(diagnostics) => diagnostics
                .iter()
                .map(Diagnostic::to_string)
                .collect::<Vec<_>>()
                .join("\n"),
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
            Self::Input(diagnostics) => diagnostics
                .iter()
                .try_for_each(|one| writeln!(f, "error: {one}")),
            Self::Machine(message) => writeln!(f, "machine fault: {message}"),
            _ => writeln!(f, "error: {}", self.message()),
        }
    }
}

/// Turns a failed system call into a machine fault that says what was being done.
pub trait OrMachine<T> {
    fn or_machine<S: fmt::Display>(self, doing: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: fmt::Display> OrMachine<T> for Result<T, E> {
    fn or_machine<S: fmt::Display>(self, doing: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|cause| Error::Machine(format!("cannot {}: {}", doing(), explain(cause))))
    }
}

/// The system's words for a failure, with the limit to raise if one has been reached.
pub fn explain(cause: impl fmt::Display) -> String {
    let words = cause.to_string();
    if words.contains(&std::io::Error::from_raw_os_error(libc::EMFILE).to_string()) {
        return format!(
            "{words}; raise the hard limit on open files (`ulimit -Hn`), or run fewer parts"
        );
    }
    words
}

/// A line of a user's file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// Relative to the project root where the file lies under it.
    pub file: std::sync::Arc<str>,
    /// Counted from 1; 0 stands for the whole file.
    pub line: u32,
    /// The line as written.
    pub text: String,
}

/// One thing wrong with the input: where, why, and what to do.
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

/// What a later release wrote must not be misread.
pub fn refuse_newer(
    what: impl fmt::Display,
    found: Option<u64>,
    known: u32,
) -> Result<(), Diagnostic> {
    let Some(found) = found.filter(|&found| found > known.into()) else {
        return Ok(());
    };
    let message = format!("{what} has version {found}, and this ci-run reads up to {known}");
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
        self.help
            .iter()
            .try_for_each(|help| write!(f, "\n  help: {}", help.replace('\n', "\n        ")))
    }
}
