//! The bot's SQLite database, which holds the tasks and the outbox.
//!
//! A task and the messages that announce its change are saved in one transaction, so a crash cannot
//! leave one without the other. Released versions have created these tables, so their names and
//! their JSON must not change.

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params, Row, TransactionBehavior, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bot::rules::event_time::EventTime;
use crate::bot::rules::message::Message;
use crate::bot::rules::request::Request;
use crate::bot::rules::task::{Task, TaskState};
use crate::error::{Error, OrMachineFault, Result, refuse_newer};
use crate::host::mutex::lock;
use crate::host::secrets;

const SCHEMA_VERSION: u32 = 1;

/// In `outbox`, `place` is a message's target. In `approvals`, `labelling` is the id of the event
/// that applied a label, and `sha` is the one commit that it has approved.
const SCHEMA: &str = "
    CREATE TABLE tasks (id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, pr INTEGER NOT NULL, \
        done INTEGER NOT NULL, task TEXT NOT NULL);
    CREATE INDEX tasks_of_pr ON tasks (pr);
    CREATE INDEX tasks_undone ON tasks (id) WHERE NOT done;
    CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, place TEXT UNIQUE NOT NULL, \
        message TEXT NOT NULL);
    CREATE TABLE approvals (labelling INTEGER PRIMARY KEY, sha TEXT NOT NULL);
    PRAGMA user_version = 1;";

/// Creates the tables that an existing database of the same schema version may lack.
const OPTIONAL_TABLES: &str =
    "CREATE TABLE IF NOT EXISTS cursor (id INTEGER PRIMARY KEY, cursor TEXT NOT NULL);";

/// How long to wait for another process's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection to the database, which the threads of one process share.
pub struct Queue(Mutex<Connection>);

/// Exclusive access to the database, among all threads and processes.
pub struct Transaction<'c>(rusqlite::Transaction<'c>);

/// A message that has not been sent yet.
pub struct OutboxEntry {
    /// The number increases with each message that is stored, and is never reused.
    pub number: i64,
    pub message: Message,
}

/// How far the server has read the repository's comments.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CommentCursor {
    /// Comments up to this one were written before the server's first start, and are ignored.
    pub start: EventTime,
    /// The newest creation or edit of a comment that the server has seen.
    pub last_change: EventTime,
}

impl Queue {
    /// Opens the database, and creates it if necessary.
    pub fn open(path: &Path) -> Result<Self> {
        let connection =
            Connection::open(path).or_machine_fault(|| format!("open {}", path.display()))?;
        connection
            .busy_timeout(BUSY_TIMEOUT)
            .or_machine_fault(using_queue)?;
        // GitHub sends a delivery only once, so a commit must survive a power failure.
        connection
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            .or_machine_fault(using_queue)?;
        let queue = Self(Mutex::new(connection));
        queue.transaction(|queue| queue.create_missing_tables(path))?;
        Ok(queue)
    }

    /// Runs `work` atomically. Its changes are on disk if this succeeds, and undone if it fails.
    pub fn transaction<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let mut connection = lock(&self.0);
        let transaction = connection
            .transaction_with_behavior(TransactionBehavior::Immediate)
            .map(Transaction)
            .or_machine_fault(using_queue)?;
        let value = work(&transaction)?;
        transaction.0.commit().or_machine_fault(using_queue)?;
        Ok(value)
    }
}

impl Transaction<'_> {
    fn create_missing_tables(&self, path: &Path) -> Result<()> {
        let version: u32 = self
            .0
            .query_row("PRAGMA user_version", [], |row| row.get(0))
            .or_machine_fault(using_queue)?;
        if version == 0 {
            self.0.execute_batch(SCHEMA).or_machine_fault(using_queue)?;
        } else {
            refuse_newer(path.display(), Some(version.into()), SCHEMA_VERSION)?;
        }
        self.0
            .execute_batch(OPTIONAL_TABLES)
            .or_machine_fault(using_queue)
    }

    /// Adds a task, and returns it with its id. Returns `None` if its request's key is known, so
    /// that a repeated or replayed delivery has no effect.
    pub fn insert(&self, mut task: Task) -> Result<Option<Task>> {
        let added_rows = self.execute(
            "INSERT OR IGNORE INTO tasks (key, pr, done, task) VALUES (?, ?, 0, ?)",
            params![task.request.key, task.request.pr as i64, to_json(&task)],
        )?;
        if added_rows != 1 {
            return Ok(None);
        }
        task.id = self.0.last_insert_rowid();
        Ok(Some(task))
    }

    /// Updates a task, and puts the messages in the outbox.
    pub fn save(&self, task: &Task, messages: Vec<Message>) -> Result<()> {
        self.execute(
            "UPDATE tasks SET done = ?, task = ? WHERE id = ?",
            params![task.state == TaskState::Done, to_json(task), task.id],
        )?;
        for mut message in messages {
            mask_secrets(&mut message);
            self.execute(
                "INSERT OR REPLACE INTO outbox (place, message) VALUES (?, ?)",
                params![message.target(), to_json(&message)],
            )?;
        }
        Ok(())
    }

    pub fn task(&self, id: i64) -> Result<Task> {
        self.tasks_where("id = ?", [id])?
            .pop()
            .ok_or_else(|| Error::Machine(format!("the bot's queue has lost task {id}")))
    }

    pub fn unfinished_tasks(&self) -> Result<Vec<Task>> {
        self.tasks_where("NOT done", [])
    }

    /// Returns a pull request's tasks, including those of its merge groups.
    pub fn tasks_of_pr(&self, pr: u64) -> Result<Vec<Task>> {
        self.tasks_where("pr = ?", [pr as i64])
    }

    /// Returns the tasks of the same pull request or merge group as `request`, in the order in
    /// which they were written.
    pub fn history(&self, request: &Request) -> Result<Vec<Task>> {
        let mut tasks = self.tasks_of_pr(request.pr)?;
        tasks.retain(|task| task.request.has_same_subject(request));
        tasks.sort_by_key(|task| task.request.time());
        Ok(tasks)
    }

    /// Returns the task that arrived last.
    pub fn last_task(&self) -> Result<Option<Task>> {
        let mut tasks = self.tasks_where("id = (SELECT max(id) FROM tasks)", [])?;
        Ok(tasks.pop())
    }

    pub fn has_task_for(&self, request: &Request) -> Result<bool> {
        let sql = "SELECT count(*) > 0 FROM tasks WHERE key = ?";
        self.0
            .query_row(sql, [&request.key], |row| row.get(0))
            .or_machine_fault(using_queue)
    }

    /// Returns the numbers of all pull requests that have a task.
    pub fn pr_numbers(&self) -> Result<Vec<u64>> {
        let mut query = self
            .0
            .prepare_cached("SELECT DISTINCT pr FROM tasks")
            .or_machine_fault(using_queue)?;
        let rows = query
            .query_map([], |row| row.get::<_, i64>(0))
            .or_machine_fault(using_queue)?;
        let mut numbers = Vec::new();
        for row in rows {
            numbers.push(row.or_machine_fault(using_queue)? as u64);
        }
        Ok(numbers)
    }

    /// Returns the tasks that meet an SQL condition, in the order of their arrival. The condition
    /// is `'static`, so that outside text can reach the query only as a bound value.
    fn tasks_where(&self, condition: &'static str, values: impl Params) -> Result<Vec<Task>> {
        let sql = format!("SELECT id, task FROM tasks WHERE {condition} ORDER BY id");
        let mut query = self.0.prepare_cached(&sql).or_machine_fault(using_queue)?;
        let rows = query
            .query_map(values, id_and_json)
            .or_machine_fault(using_queue)?;
        let mut tasks = Vec::new();
        for row in rows {
            let (id, json) = row.or_machine_fault(using_queue)?;
            let mut task: Task = from_json(&json)?;
            task.id = id;
            tasks.push(task);
        }
        Ok(tasks)
    }

    /// Returns `None` until a server has started with this queue.
    pub fn cursor(&self) -> Result<Option<CommentCursor>> {
        let json: Option<String> = self
            .0
            .query_row("SELECT cursor FROM cursor", [], |row| row.get(0))
            .optional()
            .or_machine_fault(using_queue)?;
        json.as_deref().map(from_json).transpose()
    }

    pub fn save_cursor(&self, cursor: &CommentCursor) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO cursor VALUES (0, ?)";
        self.execute(sql, [to_json(cursor)])?;
        Ok(())
    }

    pub fn oldest_unsent_message(&self) -> Result<Option<OutboxEntry>> {
        let sql = "SELECT number, message FROM outbox ORDER BY number LIMIT 1";
        let row = self
            .0
            .query_row(sql, [], id_and_json)
            .optional()
            .or_machine_fault(using_queue)?;
        let Some((number, json)) = row else {
            return Ok(None);
        };
        let message = from_json(&json)?;
        Ok(Some(OutboxEntry { number, message }))
    }

    /// Removes a message from the outbox. A newer message that has replaced it has another number,
    /// and stays.
    pub fn remove_message(&self, number: i64) -> Result<()> {
        self.execute("DELETE FROM outbox WHERE number = ?", [number])?;
        Ok(())
    }

    /// Binds the event that applied a label to this commit, unless it is bound already. Returns
    /// whether the event approves this commit, which is true only for the first commit that asks.
    pub fn claim_label(&self, label_event_id: u64, commit: &str) -> Result<bool> {
        // The update changes nothing, but makes SQLite return the existing row.
        let sql = "INSERT INTO approvals VALUES (?1, ?2) \
                   ON CONFLICT DO UPDATE SET sha = sha RETURNING sha = ?2";
        let values = params![label_event_id as i64, commit];
        self.0
            .query_row(sql, values, |row| row.get(0))
            .or_machine_fault(using_queue)
    }

    /// Returns the number of rows that the statement has changed.
    fn execute(&self, sql: &'static str, values: impl Params) -> Result<usize> {
        self.0.execute(sql, values).or_machine_fault(using_queue)
    }
}

/// Keeps the bot from publishing one of its secrets in a quoted error or log. Everything that the
/// bot posts passes through the outbox, so this is the one place that must do it.
fn mask_secrets(message: &mut Message) {
    match message {
        Message::Reply { body, .. } => secrets::mask_in_place(body),
        Message::Status(status) => secrets::mask_in_place(&mut status.description),
    }
}

fn id_and_json(row: &Row) -> rusqlite::Result<(i64, String)> {
    Ok((row.get(0)?, row.get(1)?))
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data has a JSON form")
}

fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).or_machine_fault(using_queue)
}

/// Completes "cannot ..." in the message of a database error.
fn using_queue() -> &'static str {
    "use the bot's queue"
}
