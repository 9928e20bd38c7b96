//! The SQLite database `history.db`. A later schema must come with a migration from this one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior, params};

use super::part_results::PartResults;
use super::past_result::PastResult;
use crate::error::{Diagnostic, Error, Result, refuse_newer};
use crate::results::verdict::Report;

/// How long a command normally waits for other runs that are writing to the database.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

const VERSION: u32 = 2;
/// A row of `parts` is one part of one run. It is unique, since a merge may add the part again.
const SCHEMA: &str = "
    CREATE TABLE parts (
        id INTEGER PRIMARY KEY, run TEXT NOT NULL, stage TEXT NOT NULL, part TEXT NOT NULL, started TEXT NOT NULL,
        sha TEXT, dirty INTEGER NOT NULL, degraded INTEGER NOT NULL, size INTEGER NOT NULL, UNIQUE (run, stage, part));
    CREATE TABLE tests (id INTEGER PRIMARY KEY, name TEXT UNIQUE NOT NULL);
    CREATE TABLE results (
        part INTEGER NOT NULL REFERENCES parts ON DELETE CASCADE, test INTEGER NOT NULL, outcome TEXT NOT NULL,
        seconds REAL NOT NULL, PRIMARY KEY (part, test)) WITHOUT ROWID;
    PRAGMA user_version = 1;";
/// Each entry brings the database from the version of its index to the next.
const MIGRATIONS: [&str; VERSION as usize] = [
    SCHEMA,
    "ALTER TABLE parts ADD COLUMN host TEXT; PRAGMA user_version = 2;",
];

/// Keeps the last 90 days, and at most the newest two million results.
const PRUNE: &str = "
    DELETE FROM parts WHERE started < date('now', '-90 days') OR id IN (
        SELECT id FROM (
            SELECT id, sum(size) OVER (ORDER BY started DESC, id DESC) AS newer FROM parts)
        WHERE newer > 2000000)";
const SELECT_RESULTS: &str = "
    SELECT name, started, stage, sha, dirty, degraded, outcome, seconds, host
    FROM results JOIN tests ON tests.id = test JOIN parts ON parts.id = results.part
    ORDER BY test, started, parts.id";

/// An open connection to the history.
pub struct History {
    connection: Connection,
    file: PathBuf,
}

/// The past results of one test, oldest first.
pub struct TestHistory {
    pub id: String,
    pub results: Vec<PastResult>,
}

impl History {
    /// Opens the database in the state folder, and creates it if needed.
    ///
    /// `busy_timeout` is how long to wait for other runs that are writing.
    pub fn open(state_folder: &Path, busy_timeout: Duration) -> Result<Self> {
        let file = state_folder.join("history.db");
        let (connection, version) =
            connect(&file, busy_timeout).map_err(|cause| database_error(&file, &cause))?;
        refuse_newer(file.display(), Some(version.into()), VERSION)?;
        Ok(Self { connection, file })
    }

    /// A database that holds only these parts, which must be oldest first.
    pub fn in_memory(parts: &[PartResults]) -> Result<Self> {
        let file = PathBuf::from(":memory:");
        let (mut connection, _) =
            connect(&file, BUSY_TIMEOUT).map_err(|cause| database_error(&file, &cause))?;
        insert_parts(&mut connection, parts).map_err(|cause| database_error(&file, &cause))?;
        Ok(Self { connection, file })
    }

    /// Adds the tests that really ran. A part that is already in the history is replaced.
    pub fn add(&mut self, report: &Report) -> Result<()> {
        insert_parts(&mut self.connection, &PartResults::of(report))
            .map_err(|cause| database_error(&self.file, &cause))
    }

    /// Calls `visit` for each wanted test that has results in the wanted stages.
    ///
    /// `wanted_stage` gives the name under which to list a stage's results, or `None` to leave them
    /// out. Only one test's results are in memory at a time.
    pub fn read(
        &self,
        is_wanted_test: impl Fn(&str) -> bool,
        wanted_stage: impl Fn(&str) -> Option<String>,
        visit: impl FnMut(TestHistory),
    ) -> Result<()> {
        select_results(&self.connection, is_wanted_test, wanted_stage, visit)
            .map_err(|cause| database_error(&self.file, &cause))
    }
}

/// Opens the database, and returns it with the schema version that it had. A new one has version 0.
fn connect(file: &Path, busy_timeout: Duration) -> rusqlite::Result<(Connection, u32)> {
    let mut connection = Connection::open(file)?;
    connection.busy_timeout(busy_timeout)?;
    connection.pragma_update(None, "foreign_keys", true)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    for migration in MIGRATIONS.iter().skip(version as usize) {
        transaction.execute_batch(migration)?;
    }
    transaction.commit()?;
    Ok((connection, version))
}

fn insert_parts(connection: &mut Connection, parts: &[PartResults]) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for part in parts.iter().filter(|part| !part.tests.is_empty()) {
        replace_part(&transaction, part)?;
    }
    let pruned_parts = transaction.execute(PRUNE, [])?;
    if pruned_parts > 0 {
        transaction.execute(
            "DELETE FROM tests WHERE id NOT IN (SELECT test FROM results)",
            [],
        )?;
    }
    transaction.commit()
}

fn replace_part(transaction: &Transaction, part: &PartResults) -> rusqlite::Result<()> {
    transaction.execute(
        "DELETE FROM parts WHERE run = ? AND stage = ? AND part = ?",
        params![part.run, part.stage, part.part],
    )?;
    transaction.execute(
        "INSERT INTO parts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            part.run,
            part.stage,
            part.part,
            part.started,
            part.commit,
            part.dirty,
            part.degraded,
            part.tests.len() as i64,
            part.host
        ],
    )?;
    let part_id = transaction.last_insert_rowid();

    let mut insert_name =
        transaction.prepare_cached("INSERT OR IGNORE INTO tests (name) VALUES (?)")?;
    let mut insert_result = transaction
        .prepare_cached("INSERT INTO results SELECT ?, id, ?, ? FROM tests WHERE name = ?")?;
    for test in &part.tests {
        insert_name.execute([&test.id])?;
        insert_result.execute(params![part_id, test.outcome, test.duration_s, test.id])?;
    }
    Ok(())
}

fn select_results(
    connection: &Connection,
    is_wanted_test: impl Fn(&str) -> bool,
    wanted_stage: impl Fn(&str) -> Option<String>,
    mut visit: impl FnMut(TestHistory),
) -> rusqlite::Result<()> {
    let mut statement = connection.prepare(SELECT_RESULTS)?;
    let mut rows = statement.query([])?;
    // The rows are sorted by test, so a test is complete when a row of the next one arrives.
    let mut current: Option<TestHistory> = None;
    while let Some(row) = rows.next()? {
        let id: String = row.get(0)?;
        let stored_stage: String = row.get(2)?;
        if !is_wanted_test(&id) {
            continue;
        }
        let Some(stage) = wanted_stage(&stored_stage) else {
            continue;
        };
        if let Some(complete) = current.take_if(|test| test.id != id) {
            visit(complete);
        }
        let test = current.get_or_insert(TestHistory {
            id,
            results: Vec::new(),
        });
        test.results.push(PastResult {
            started: row.get(1)?,
            stage,
            commit: row.get(3)?,
            dirty: row.get(4)?,
            degraded: row.get(5)?,
            outcome: row.get(6)?,
            duration_s: row.get(7)?,
            host: row.get(8)?,
        });
    }
    if let Some(last) = current {
        visit(last);
    }
    Ok(())
}

fn database_error(file: &Path, cause: &rusqlite::Error) -> Error {
    Diagnostic::new(format!("{}: {cause}", file.display()))
        .help("if it is damaged, remove it; the next run starts a new one")
        .into()
}
