//! The tasks and the outbox, in SQLite. A task and what must be said of it change in one transaction.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params, Transaction, TransactionBehavior, params};

use super::catch_up::Cursor;
use crate::bot::rules::task::{Message, Request, State, Task};
use crate::error::{Error, OrMachine, Result, refuse_newer};
use crate::host::secrets;

const VERSION: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE tasks (id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, pr INTEGER NOT NULL, done INTEGER NOT NULL, task TEXT NOT NULL);
    CREATE INDEX tasks_of_pr ON tasks (pr);
    CREATE INDEX tasks_undone ON tasks (id) WHERE NOT done;
    CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, place TEXT UNIQUE NOT NULL, message TEXT NOT NULL);
    CREATE TABLE approvals (labelling INTEGER PRIMARY KEY, sha TEXT NOT NULL);
    PRAGMA user_version = 1;";
/// Tables that a queue of this version may lack.
const ADDITIONS: &str =
    "CREATE TABLE IF NOT EXISTS cursor (id INTEGER PRIMARY KEY, cursor TEXT NOT NULL);";

pub struct Queue(Mutex<Connection>);

pub struct Change<'c>(Transaction<'c>);

fn using() -> &'static str {
    "use the bot's queue"
}

impl Queue {
    pub fn open(path: &Path) -> Result<Self> {
        let connection =
            Connection::open(path).or_machine(|| format!("open {}", path.display()))?;
        connection
            .busy_timeout(Duration::from_secs(30))
            .or_machine(using)?;
        connection
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            .or_machine(using)?;
        let queue = Self(Mutex::new(connection));
        queue.change(|Change(sql)| {
            match sql
                .query_row("PRAGMA user_version", [], |row| row.get(0))
                .or_machine(using)?
            {
                0 => sql.execute_batch(SCHEMA).or_machine(using)?,
                version @ 1u32.. => refuse_newer(path.display(), Some(version.into()), VERSION)?,
            }
            sql.execute_batch(ADDITIONS).or_machine(using)
        })?;
        Ok(queue)
    }

    /// All of it is on disk when this returns, or none.
    pub fn change<T>(&self, work: impl FnOnce(&Change) -> Result<T>) -> Result<T> {
        let mut connection = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let change = Change(
            connection
                .transaction_with_behavior(TransactionBehavior::Immediate)
                .or_machine(using)?,
        );
        let value = work(&change)?;
        change.0.commit().or_machine(using).map(|()| value)
    }
}

impl Change<'_> {
    pub fn insert(&self, task: Task) -> Result<Option<Task>> {
        let sql = "INSERT OR IGNORE INTO tasks (key, pr, done, task) VALUES (?, ?, 0, ?)";
        let added = self
            .0
            .execute(
                sql,
                params![task.request.key, task.request.pr as i64, json(&task)],
            )
            .or_machine(using)?;
        Ok((added == 1).then(|| Task {
            id: self.0.last_insert_rowid(),
            ..task
        }))
    }

    pub fn save(&self, task: &Task, messages: Vec<Message>) -> Result<()> {
        let row = params![task.state == State::Done, json(task), task.id];
        self.0
            .execute("UPDATE tasks SET done = ?, task = ? WHERE id = ?", row)
            .or_machine(using)?;
        messages.iter().try_for_each(|message| {
            let row = params![message.place(), json(&masked(message))];
            self.0
                .execute(
                    "INSERT OR REPLACE INTO outbox (place, message) VALUES (?, ?)",
                    row,
                )
                .or_machine(using)
                .map(drop)
        })
    }

    pub fn task(&self, id: i64) -> Result<Task> {
        self.tasks("id = ?", [id])?
            .pop()
            .ok_or_else(|| Error::Machine(format!("the bot's queue has lost task {id}")))
    }

    pub fn unfinished(&self) -> Result<Vec<Task>> {
        self.tasks("NOT done", [])
    }

    pub fn of_pr(&self, pr: u64) -> Result<Vec<Task>> {
        self.tasks("pr = ?", [pr as i64])
    }

    /// The tasks of the same pull request or merge group, in the order in which they were written.
    pub fn history(&self, request: &Request) -> Result<Vec<Task>> {
        let mut tasks = self.of_pr(request.pr)?;
        tasks.retain(|task| task.request.has_same_subject(request));
        tasks.sort_by_key(|task| task.request.order());
        Ok(tasks)
    }

    pub fn last_task(&self) -> Result<Option<Task>> {
        Ok(self.tasks("id = (SELECT max(id) FROM tasks)", [])?.pop())
    }

    pub fn has(&self, key: &str) -> Result<bool> {
        self.0
            .query_row(
                "SELECT count(*) > 0 FROM tasks WHERE key = ?",
                [key],
                |row| row.get(0),
            )
            .or_machine(using)
    }

    pub fn prs(&self) -> Result<Vec<u64>> {
        let mut query = self
            .0
            .prepare_cached("SELECT DISTINCT pr FROM tasks")
            .or_machine(using)?;
        let rows = query
            .query_map([], |row| Ok(row.get::<_, i64>(0)? as u64))
            .or_machine(using)?;
        rows.map(|row| row.or_machine(using)).collect()
    }

    pub fn cursor(&self) -> Result<Option<Cursor>> {
        let row = self
            .0
            .query_row("SELECT cursor FROM cursor", [], |row| {
                row.get::<_, String>(0)
            })
            .optional();
        row.or_machine(using)?
            .map(|text| serde_json::from_str(&text).or_machine(using))
            .transpose()
    }

    pub fn save_cursor(&self, cursor: &Cursor) -> Result<()> {
        self.0
            .execute(
                "INSERT OR REPLACE INTO cursor VALUES (0, ?)",
                [json(cursor)],
            )
            .or_machine(using)
            .map(drop)
    }

    /// In the order of their arrival.
    fn tasks(&self, condition: &'static str, values: impl Params) -> Result<Vec<Task>> {
        let sql = format!("SELECT id, task FROM tasks WHERE {condition} ORDER BY id");
        let mut query = self.0.prepare_cached(&sql).or_machine(using)?;
        let rows = query
            .query_map(values, |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))
            .or_machine(using)?;
        rows.map(|row| {
            let (id, text) = row.or_machine(using)?;
            Ok(Task {
                id,
                ..serde_json::from_str(&text).or_machine(using)?
            })
        })
        .collect()
    }

    pub fn oldest_message(&self) -> Result<Option<(i64, Message)>> {
        let sql = "SELECT number, message FROM outbox ORDER BY number LIMIT 1";
        let row = self
            .0
            .query_row(sql, [], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))
            .optional();
        let parse = |(number, text): (i64, String)| {
            Ok((number, serde_json::from_str(&text).or_machine(using)?))
        };
        row.or_machine(using)?.map(parse).transpose()
    }

    pub fn forget_message(&self, number: i64) -> Result<()> {
        self.0
            .execute("DELETE FROM outbox WHERE number = ?", [number])
            .or_machine(using)
            .map(drop)
    }

    /// Whether this application of a label approves the commit. The first that asks gets it.
    pub fn spend_label(&self, labelling: u64, commit: &str) -> Result<bool> {
        let sql = "INSERT INTO approvals VALUES (?1, ?2) ON CONFLICT DO UPDATE SET sha = sha RETURNING sha = ?2";
        self.0
            .query_row(sql, params![labelling as i64, commit], |row| row.get(0))
            .or_machine(using)
    }
}

/// All that the bot posts passes through the outbox, so this is where its own secrets are taken out.
fn masked(message: &Message) -> Message {
    let mut message = message.clone();
    match &mut message {
        Message::Reply { body, .. } => secrets::mask_in_place(body),
        Message::Status(status) => secrets::mask_in_place(&mut status.description),
    }
    message
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data has a JSON form")
}
