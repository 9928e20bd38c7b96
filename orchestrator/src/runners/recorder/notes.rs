//! The notes that the processes of a traced tree send. `python/ci_run_recorder/notes.py` is the
//! other side.
//!
//! The process that runs the tests is the *driver*. It divides its time into *scopes*, which nest.

use crate::host::process::trace::send_note;

/// ASCII's separators of records and of fields, which ids and paths do not hold.
const BETWEEN_NOTES: char = '\u{1e}';
const BETWEEN_FIELDS: char = '\u{1f}';

/// What a driver does during a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScopeKind {
    /// Runs a test, which the scope is named after.
    Test,
    /// Sets up or tears down a fixture that several tests share.
    Fixture,
    /// Collects the tests of a file.
    File,
    /// Imports a module of the project, which the scope is named after.
    Import,
    /// Looks for test files. Each run does that anew, so what it finds counts for no test.
    Search,
    /// Builds and lists the tests. Only the settings that it reads count.
    Build,
}

/// One note. Paths are absolute.
#[derive(Clone, Debug, PartialEq)]
pub enum Note<'n> {
    /// The process is a Python in which the recorder works.
    Watched,
    Driver,
    Enter(ScopeKind, &'n str),
    Leave(ScopeKind, &'n str),
    /// The current scope uses the results of this one.
    Link(ScopeKind, &'n str),
    /// Tests can change the value of the current scope's fixture.
    Mutable,
    /// A function that starts on this line ran. The line of a lambda or comprehension is negative.
    Ran {
        path: &'n str,
        line: i32,
    },
    /// Until its first test, the driver notes each line of a function when it first runs.
    NotesLines,
    Line {
        path: &'n str,
        line: u32,
    },
    /// A compiler took such a function, which from then on may run without a trace.
    Compiled {
        path: &'n str,
        line: i32,
    },
    /// The file is being imported under this name.
    Module {
        path: &'n str,
        name: &'n str,
    },
    /// The top-level code of the file ran.
    Executed(&'n str),
    /// Code that cannot be analysed holds the file's module, and may read any name in it.
    Exposed(&'n str),
    /// The module of this name was imported through a call, and is exposed too.
    ImportedByCall(&'n str),
    /// A framework has imported the module of this name, and may use it during any later test.
    Kept(&'n str),
    /// The test is defined under this top-level name of the file.
    Defined {
        path: &'n str,
        name: &'n str,
    },
    /// An import looked for this path with any of a module's endings.
    Sought {
        path: &'n str,
        name: &'n str,
        is_by_project: bool,
    },
    /// Code without a file, such as a doctest, holds this name.
    Word(&'n str),
    /// An environment variable was read. `*` means that all were searched.
    Variable(&'n str),
    /// The process's next read is of a file that it is about to execute.
    NextReadIsLoad,
    /// The process's next read or listing serves Python or pytest, and not the test.
    NextIsIncidental,
    /// A library makes the process's next read, and may keep the content for later tests.
    NextReadIsKept,
    /// The text completes "a process ...".
    Unseen(&'n str),
}

const SCOPE_NAMES: [(ScopeKind, &str); 6] = [
    (ScopeKind::Test, "test"),
    (ScopeKind::Fixture, "fixture"),
    (ScopeKind::File, "file"),
    (ScopeKind::Import, "import"),
    (ScopeKind::Search, "search"),
    (ScopeKind::Build, "build"),
];

/// The notes in one text of a trace.
pub fn parse(text: &str) -> impl Iterator<Item = Note<'_>> {
    text.split(BETWEEN_NOTES).map(|note| {
        let fields: Vec<&str> = note.split(BETWEEN_FIELDS).collect();
        parse_fields(&fields).unwrap_or(Note::Unseen("sent a note that cannot be read"))
    })
}

fn parse_fields<'n>(fields: &[&'n str]) -> Option<Note<'n>> {
    let kind_of = |text| SCOPE_NAMES.iter().find(|(_, name)| *name == text);
    Some(match *fields {
        ["ran", path, line] => Note::Ran {
            path,
            line: line.parse().ok()?,
        },
        ["compiled", path, line] => Note::Compiled {
            path,
            line: line.parse().ok()?,
        },
        ["line", path, line] => Note::Line {
            path,
            line: line.parse().ok()?,
        },
        ["lines"] => Note::NotesLines,
        ["watched"] => Note::Watched,
        ["driver"] => Note::Driver,
        ["enter", kind, name] => Note::Enter(kind_of(kind)?.0, name),
        ["leave", kind, name] => Note::Leave(kind_of(kind)?.0, name),
        ["link", kind, name] => Note::Link(kind_of(kind)?.0, name),
        ["mutable"] => Note::Mutable,
        ["module", path, name] => Note::Module { path, name },
        ["executed", path] => Note::Executed(path),
        ["exposed", path] => Note::Exposed(path),
        ["imported", name] => Note::ImportedByCall(name),
        ["kept", name] => Note::Kept(name),
        ["defined", path, name] => Note::Defined { path, name },
        ["sought", path, name, by] => Note::Sought {
            path,
            name,
            is_by_project: by == "project",
        },
        ["word", word] => Note::Word(word),
        ["variable", name] => Note::Variable(name),
        ["library"] => Note::NextReadIsKept,
        ["load"] => Note::NextReadIsLoad,
        ["incidental"] => Note::NextIsIncidental,
        ["unseen", reason] => Note::Unseen(reason),
        _ => return None,
    })
}

/// Makes this process the driver of its tree. Like the functions below, this does nothing unless
/// the tree is traced.
pub fn become_driver() {
    send_note("driver");
}

/// Does the work within a scope.
pub fn within<T>(kind: ScopeKind, name: &str, work: impl FnOnce() -> T) -> T {
    let found = SCOPE_NAMES.iter().find(|(known, _)| *known == kind);
    let (_, kind) = found.expect("every kind has a name");
    let scope = format!("{BETWEEN_FIELDS}{kind}{BETWEEN_FIELDS}{name}");
    send_note(&format!("enter{scope}"));
    let result = work();
    send_note(&format!("leave{scope}"));
    result
}

/// Keeps the current test from being reused. The reason completes "a process ...".
pub fn report_unseen(reason: &str) {
    send_note(&format!("unseen{BETWEEN_FIELDS}{reason}"));
}
