//! `claw.db`, the only SQLite database of a home, and the migrations that bring an older file up to date.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Row, Transaction, TransactionBehavior, ffi};
use serde::de::DeserializeOwned;

use super::error::HomeError;
use claw_util::locked;

pub const FILE: &str = "claw.db";
/// The schema migrations. A file's `user_version` is the number that have been applied. A released migration must never
/// change.
const MIGRATIONS: [&str; 7] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
    include_str!("migrations/6.sql"),
    include_str!("migrations/7.sql"),
];
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub struct Database {
    path: PathBuf,
    connection: Arc<Mutex<Connection>>,
}

impl Database {
    pub(super) fn open(folder: &Path) -> Result<Self, HomeError> {
        let path = folder.join(FILE);
        // The file is private because it holds prompts and file contents, and SQLite gives its other files the same
        // mode. An existing file is not opened here, since closing it would drop the locks that another connection in
        // this process holds.
        match std::fs::create_dir_all(folder).and_then(|()| claw_util::os::create_private_file(&path)) {
            Err(cause) if !path.is_file() => return Err(HomeError::Write { path, cause }),
            _ => {}
        }
        let connection = open(&path).map_err(|cause| HomeError::database(&path, cause))?;
        let database = Self { path, connection: Arc::new(Mutex::new(connection)) };
        // A reader must not wait for the write lock, so the lock is taken only if there is something to migrate.
        let version = database.read(version)?;
        match if version < MIGRATIONS.len() { database.write(migrate)? } else { version } {
            version if version > MIGRATIONS.len() => Err(HomeError::Newer(database.path)),
            _ => Ok(database),
        }
    }

    /// Checks the whole database for corruption. Damage is an error.
    pub(super) fn check(&self) -> Result<(), HomeError> {
        self.read(|it| match it.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0))? {
            verdict if verdict == "ok" => Ok(()),
            fault => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(fault))),
        })
    }

    pub fn read<T>(&self, work: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> Result<T, HomeError> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    /// Runs `work` in a write transaction, so that all of its changes are stored or none.
    pub fn write<T>(&self, work: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> Result<T, HomeError> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    /// Returns a value that differs after any process has changed the database. SQLite's `data_version` covers only
    /// other connections, so this connection's own count joins it.
    pub fn change_mark(&self) -> Result<(i64, u64), HomeError> {
        self.read(|it| Ok((it.pragma_query_value(None, "data_version", |row| row.get(0))?, it.total_changes())))
    }

    /// Truncates the write-ahead log, which still holds the pages of deleted rows.
    pub fn flush_log(&self) -> Result<(), HomeError> {
        let outcome = locked(&self.connection).execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        outcome.map_err(|cause| HomeError::database(&self.path, cause))
    }

    fn transact<T>(
        &self,
        behaviour: TransactionBehavior,
        work: impl FnOnce(&Transaction) -> rusqlite::Result<T>,
    ) -> Result<T, HomeError> {
        let mut connection = locked(&self.connection);
        let outcome = connection.transaction_with_behavior(behaviour).and_then(|transaction| {
            let outcome = work(&transaction)?;
            transaction.commit().map(|()| outcome)
        });
        outcome.map_err(|cause| HomeError::database(&self.path, cause))
    }
}

pub fn json_column<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    let (connection, started) = (Connection::open(path)?, Instant::now());
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // SQLite's busy timeout does not apply while another process is switching a new file to WAL, so this retries.
    loop {
        match connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
        {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && started.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            outcome => return outcome.map(|()| connection),
        }
    }
}

fn version(transaction: &Transaction) -> rusqlite::Result<usize> {
    transaction.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0).map(|version| version as usize))
}

/// Applies the missing migrations, and returns the version that the file had before.
fn migrate(transaction: &Transaction) -> rusqlite::Result<usize> {
    let version = version(transaction)?;
    for (number, migration) in (1_u32..).zip(MIGRATIONS).skip(version) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", number)?;
    }
    Ok(version)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::Home;

    #[test]
    fn the_file_is_private_and_many_can_open_it_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let home = &Home::at(folder.path().join("new"));
        assert_eq!((home.finding::<u8>("m", "0"), home.join(FILE).exists()), (None, false));
        std::thread::scope(|threads| {
            (0..8).for_each(|n| drop(threads.spawn(move || home.keep_finding("m", &n.to_string(), &n).unwrap())));
        });
        assert_eq!((home.finding("m", "7"), home.join(FILE).metadata().unwrap().mode() & 0o777), (Some(7), 0o600));
    }

    #[test]
    fn a_file_of_format_1_keeps_its_conversations() {
        let folder = tempfile::tempdir().unwrap();
        let old = format!(
            "{} PRAGMA user_version = 1; INSERT INTO conversations VALUES (7, 'f', 0, 0, '{{}}')",
            MIGRATIONS[0]
        );
        Connection::open(folder.path().join(FILE)).unwrap().execute_batch(&old).unwrap();
        let row = |it: &Transaction| {
            it.query_row("SELECT id, title FROM conversations", [], |row| <(i64, Option<String>)>::try_from(row))
        };
        assert_eq!(Home::at(folder.path()).database().unwrap().read(row).unwrap(), (7, None));
    }

    #[test]
    fn a_newer_or_damaged_file_is_refused_and_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        home.database().unwrap().write(|it| it.pragma_update(None, "user_version", 99)).unwrap();
        assert!(home.database().unwrap_err().to_string().contains("update claw"));
        std::fs::write(home.join(FILE), "Not a database at all").unwrap();
        assert!(home.database().unwrap_err().to_string().contains("move it aside"));
        assert_eq!(std::fs::read(home.join(FILE)).unwrap(), b"Not a database at all");
    }
}
