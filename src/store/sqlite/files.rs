//! The embedded store's folder: opening it safely, and saying what is wrong with it.
//!
//! [`Files::open`] finds or creates the folder, and locks it for a proxy. The first connection must
//! come from `connect_and_check`, and any further one from `connect`.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};

use super::schema;
use crate::store::{Access, Fault, StoreError};

pub const DATABASE_FILE: &str = "onceward.db";
pub const JOURNAL_FILE: &str = "onceward.db-wal";

/// A proxy holds a lock on this file. It is empty until the database has been set up.
const LOCK_FILE: &str = "onceward.lock";

/// The largest database whose integrity is checked at start-up, which takes about a second.
/// `check --store` checks any size.
const MAX_STARTUP_CHECK_BYTES: u64 = 256 << 20;

/// How often a connection asks for SQLite's write lock. A busy proxy frees that lock only for
/// moments, so a command must ask often.
const BUSY_POLL_INTERVAL: Duration = Duration::from_micros(100);
const MAX_BUSY_POLLS: i32 = 50_000;

pub struct Files {
    folder: PathBuf,
    /// Held by a proxy for as long as it serves. Commands take no lock.
    lock: Option<File>,
    database: FileIdentity,
}

/// Tells a file from another that takes its name.
#[derive(PartialEq, Eq)]
struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    fn of_database(folder: &Path) -> io::Result<Self> {
        let metadata = folder.join(DATABASE_FILE).metadata()?;
        Ok(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        })
    }
}

/// Why a folder cannot be the store. Each text follows the words "the store in FOLDER".
#[derive(Debug, thiserror::Error)]
enum FolderProblem {
    #[error("cannot be opened: {0}; check `store.path` and its permissions")]
    Io(#[from] io::Error),
    #[error(
        "is damaged: {DATABASE_FILE} is missing or empty. \
         Restore it, or delete the folder to forget every key"
    )]
    DatabaseLost,
    #[error(
        "does not exist yet; give the proxy's own --config, --store or --listen, or start the proxy once"
    )]
    NotCreated,
    #[error(
        "is in use by another `onceward serve`; stop that one, or use Redis to run several. \
         If `onceward store copy` is filling it, let that end"
    )]
    InUse,
    #[error("is in format {0}, which this version does not know; upgrade onceward")]
    UnknownFormat(i64),
}

impl FolderProblem {
    fn at(self, folder: &Path) -> StoreError {
        Fault::Unfit.because(format!("the store in {} {self}", folder.display()))
    }
}

impl Files {
    pub fn open(folder: &Path, access: Access) -> Result<Self, StoreError> {
        let lock = open_folder(folder, access).map_err(|problem| problem.at(folder))?;
        Self::with_lock(folder, lock)
    }

    /// Opens a folder whose database has been replaced. Another proxy may have started on it since.
    /// It is opened all the same, so that its marker can stop that proxy too.
    pub fn reopen(folder: &Path, access: Access) -> Result<Self, StoreError> {
        match open_folder(folder, access) {
            Ok(lock) => Self::with_lock(folder, lock),
            Err(FolderProblem::InUse) => Self::with_lock(folder, None),
            Err(problem) => Err(problem.at(folder)),
        }
    }

    fn with_lock(folder: &Path, lock: Option<File>) -> Result<Self, StoreError> {
        let database =
            FileIdentity::of_database(folder).map_err(|error| cannot_open(folder, error))?;
        Ok(Self {
            folder: folder.to_owned(),
            lock,
            database,
        })
    }

    /// Whether the database that was opened has been deleted, or another file has its name.
    pub fn is_replaced(&self) -> bool {
        match FileIdentity::of_database(&self.folder) {
            Ok(found) => found != self.database,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    /// Opens the writer's connection. It checks the database, and sets it up if it is new.
    pub fn connect_and_check(&self, access: Access) -> Result<Connection, StoreError> {
        let connection = self.connect()?;
        let format = self
            .prepare(&connection, access)
            .map_err(|error| Fault::Unfit.because(explain(&self.folder, &error)))?;
        if format != schema::FORMAT {
            return Err(FolderProblem::UnknownFormat(format).at(&self.folder));
        }
        self.mark_as_set_up()
            .map_err(|error| cannot_open(&self.folder, error))?;
        Ok(connection)
    }

    pub fn connect(&self) -> Result<Connection, StoreError> {
        open_connection(&self.folder.join(DATABASE_FILE))
            .map_err(|error| Fault::Unfit.because(explain(&self.folder, &error)))
    }

    /// Returns the database's format.
    fn prepare(&self, connection: &Connection, access: Access) -> rusqlite::Result<i64> {
        let checks_integrity = match access {
            Access::Check => true,
            Access::Serve => file_size(&self.folder, DATABASE_FILE) <= MAX_STARTUP_CHECK_BYTES,
            Access::Operate | Access::Fill => false,
        };
        schema::configure(connection)?;
        if checks_integrity {
            schema::check_integrity(connection)?;
        }
        schema::create_tables(connection)
    }

    /// Writes to the lock file, so that a database that is lost later is not taken for a new one.
    fn mark_as_set_up(&self) -> io::Result<()> {
        let Some(mut lock) = self.lock.as_ref() else {
            return Ok(());
        };
        if file_size(&self.folder, LOCK_FILE) > 0 {
            return Ok(());
        }
        writeln!(lock, "{DATABASE_FILE}")?;
        File::open(&self.folder)?.sync_all()
    }
}

pub fn cannot_open(folder: &Path, error: io::Error) -> StoreError {
    FolderProblem::Io(error).at(folder)
}

/// The commits that the sync was for can be read, but a power cut may undo them.
pub fn cannot_sync(folder: &Path, error: &io::Error) -> StoreError {
    let folder = folder.display();
    Fault::Uncertain.because(format!(
        "the store in {folder} cannot be synced: {error}; check its disk"
    ))
}

/// Says what an error of SQLite means for the store, and what the operator can do about it.
pub fn explain(folder: &Path, error: &rusqlite::Error) -> StoreError {
    let store = format!("the store in {}", folder.display());
    let code = error.sqlite_error_code();
    // An error without a code comes from a column that does not hold what was written to it.
    if let None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) = code {
        let message = format!("{store} is damaged ({error}); restore it from a backup");
        return Fault::Unfit.because(message);
    }
    let write_failed = error.sqlite_extended_error_code() == Some(ffi::SQLITE_IOERR_WRITE);
    if write_failed || code == Some(ErrorCode::DiskFull) {
        return Fault::Full.because(format!(
            "{store} cannot be written ({error}); if its disk is full, free some space"
        ));
    }
    if code == Some(ErrorCode::DatabaseBusy) {
        return Fault::Unavailable.because(format!("{store} is locked by another process"));
    }
    let message = format!("{store} failed: {error}; check its disk and permissions");
    Fault::Uncertain.because(message)
}

/// Whether a process holds the lock of the store in this folder.
pub fn is_locked(folder: &Path) -> bool {
    let Ok(lock) = File::open(folder.join(LOCK_FILE)) else {
        return false;
    };
    matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// For a proxy or a copy, creates and locks the store, and returns the lock. Others need it to exist.
fn open_folder(folder: &Path, access: Access) -> Result<Option<File>, FolderProblem> {
    let was_set_up = file_size(folder, LOCK_FILE) > 0;
    if was_set_up && file_size(folder, DATABASE_FILE) == 0 {
        return Err(FolderProblem::DatabaseLost);
    }
    if matches!(access, Access::Serve | Access::Fill) {
        return create_and_lock(folder).map(Some);
    }
    if !folder.join(DATABASE_FILE).try_exists()? {
        return Err(FolderProblem::NotCreated);
    }
    Ok(None)
}

/// Creates the files before SQLite does, so that they are private. SQLite gives its journal the
/// same mode as the database.
fn create_and_lock(folder: &Path) -> Result<File, FolderProblem> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    // An existing database is not opened here. Closing any handle on a file drops the locks that
    // SQLite holds on it in this process.
    let database = folder.join(DATABASE_FILE);
    if !database.try_exists()? {
        open_private_file(&database)?;
    }
    let lock = open_private_file(&folder.join(LOCK_FILE))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(FolderProblem::InUse),
        Err(TryLockError::Error(error)) => Err(FolderProblem::Io(error)),
    }
}

fn open_private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
}

/// Returns 0 for a file that is missing. Any other failure is reported when the file is opened.
pub fn file_size(folder: &Path, name: &str) -> u64 {
    folder.join(name).metadata().map_or(0, |file| file.len())
}

fn open_connection(database: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(database, flags)?;
    connection.busy_handler(Some(wait_while_busy))?;
    Ok(connection)
}

/// Pauses, and tells SQLite whether to ask for the lock again.
fn wait_while_busy(polls_so_far: i32) -> bool {
    std::thread::sleep(BUSY_POLL_INTERVAL);
    polls_so_far < MAX_BUSY_POLLS
}
