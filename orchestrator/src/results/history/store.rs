//! `history.db`. A later schema must come with a migration from this one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior, params};

use super::Past;
use crate::error::{Diagnostic, Error, Result, refuse_newer};
use crate::results::verdict::{Outcome, Report};

const VERSION: u32 = 1;
/// A row of `parts` is one part of one run, which is what a merge may bring again.
const SCHEMA: &str = "
    CREATE TABLE parts (
        id INTEGER PRIMARY KEY, run TEXT NOT NULL, stage TEXT NOT NULL, part TEXT NOT NULL, started TEXT NOT NULL,
        sha TEXT, dirty INTEGER NOT NULL, degraded INTEGER NOT NULL, size INTEGER NOT NULL, UNIQUE (run, stage, part));
    CREATE TABLE tests (id INTEGER PRIMARY KEY, name TEXT UNIQUE NOT NULL);
    CREATE TABLE results (
        part INTEGER NOT NULL REFERENCES parts ON DELETE CASCADE, test INTEGER NOT NULL, outcome TEXT NOT NULL,
        seconds REAL NOT NULL, PRIMARY KEY (part, test)) WITHOUT ROWID;
    PRAGMA user_version = 1;";
const PRUNE: &str = "
    DELETE FROM parts WHERE started < date('now', '-90 days') OR id IN (
        SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY started DESC, id DESC) AS newer FROM parts)
        WHERE newer > 2000000)";

pub struct History {
    connection: Connection,
    file: PathBuf,
}

impl History {
    /// `patience` is how long to wait for other runs that are writing.
    pub fn open(state: &Path, patience: Duration) -> Result<Self> {
        let file = state.join("history.db");
        let open = || {
            let mut connection = Connection::open(&file)?;
            connection.busy_timeout(patience)?;
            connection.pragma_update(None, "foreign_keys", true)?;
            let turn = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let version: u32 = turn.pragma_query_value(None, "user_version", |row| row.get(0))?;
            turn.execute_batch(if version == 0 { SCHEMA } else { "" })?;
            turn.commit().map(|()| (connection, version))
        };
        let (connection, version) = open().map_err(|cause| trouble(&file, &cause))?;
        refuse_newer(file.display(), Some(version.into()), VERSION)?;
        Ok(Self { connection, file })
    }

    /// Adds the tests that really ran. A part that is known already is replaced.
    pub fn add(&mut self, report: &Report) -> Result<()> {
        self.insert(report)
            .map_err(|cause| trouble(&self.file, &cause))
    }

    fn insert(&mut self, report: &Report) -> rusqlite::Result<()> {
        let mut rows: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for row in report
            .tests
            .iter()
            .filter(|row| row.outcome != Outcome::NotRun)
        {
            // A failed import ran in no part, and the first one reports it.
            let part = row
                .part
                .as_deref()
                .or(row.outcome.is_failure().then_some("part0"));
            part.into_iter()
                .for_each(|part| rows.entry(part).or_default().push(row));
        }
        let turn = self
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        for part in &report.parts {
            let (Some(run), Some(started), Some(rows)) =
                (&part.run_id, &part.started_at, rows.get(&*part.name))
            else {
                continue;
            };
            let key = params![run, report.stage, part.name];
            turn.execute(
                "DELETE FROM parts WHERE run = ? AND stage = ? AND part = ?",
                key,
            )?;
            let about = params![
                started,
                report.commit,
                report.dirty,
                report.degraded,
                rows.len() as i64
            ];
            turn.execute(
                "INSERT INTO parts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                &*[key, about].concat(),
            )?;
            let id = turn.last_insert_rowid();
            let mut name = turn.prepare_cached("INSERT OR IGNORE INTO tests (name) VALUES (?)")?;
            let mut result = turn.prepare_cached(
                "INSERT INTO results SELECT ?, id, ?, ? FROM tests WHERE name = ?",
            )?;
            for row in rows {
                name.execute([row.id.as_str()])?;
                result.execute(params![
                    id,
                    row.outcome.name(),
                    row.duration_s / f64::from(row.attempts.max(1)),
                    row.id.as_str()
                ])?;
            }
        }
        if turn.execute(PRUNE, [])? > 0 {
            turn.execute(
                "DELETE FROM tests WHERE id NOT IN (SELECT test FROM results)",
                [],
            )?;
        }
        turn.commit()
    }

    /// Calls `each` with every wanted test and its results in the wanted stages, oldest first. `stage_of` names those.
    pub fn read(
        &self,
        is_test: impl Fn(&str) -> bool,
        stage_of: impl Fn(&str) -> Option<String>,
        mut each: impl FnMut(String, Vec<Past>),
    ) -> Result<()> {
        let mut read = || {
            let mut query = self.connection.prepare(
                "SELECT name, started, stage, sha, dirty, degraded, outcome, seconds
                 FROM results JOIN tests ON tests.id = test JOIN parts ON parts.id = results.part
                 ORDER BY test, started, parts.id",
            )?;
            let (mut rows, mut current) = (query.query([])?, None::<(String, Vec<Past>)>);
            while let Some(row) = rows.next()? {
                let (name, stage): (String, String) = (row.get(0)?, row.get(2)?);
                if is_test(&name)
                    && let Some(stage) = stage_of(&stage)
                {
                    current
                        .take_if(|(test, _)| *test != name)
                        .into_iter()
                        .for_each(|(test, results)| each(test, results));
                    let (started, commit, dirty, degraded) =
                        (row.get(1)?, row.get(3)?, row.get(4)?, row.get(5)?);
                    let past = Past {
                        started,
                        stage,
                        commit,
                        dirty,
                        degraded,
                        outcome: row.get(6)?,
                        duration_s: row.get(7)?,
                    };
                    current.get_or_insert((name, Vec::new())).1.push(past);
                }
            }
            current
                .into_iter()
                .for_each(|(test, results)| each(test, results));
            Ok(())
        };
        read().map_err(|cause| trouble(&self.file, &cause))
    }
}

fn trouble(file: &Path, cause: &rusqlite::Error) -> Error {
    let error = Diagnostic::new(format!("{}: {cause}", file.display()));
    error
        .help("if it is damaged, remove it; the next run starts a new one")
        .into()
}
