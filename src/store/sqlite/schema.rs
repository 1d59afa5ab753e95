//! The database's tables, and how values are held in their columns. This is the stored format.
//!
//! | Column of `rows` | Holds |
//! |---|---|
//! | `number` | SQLite's row id. New rows are appended. |
//! | `slot` | Eight bytes of the id, by which the row is found. See [`slot`]. |
//! | `id`, `version`, `bytes` | The row itself. |
//! | `expires` | When the row stops being visible, or null to keep it for ever. |
//! | `list`, `due` | The row's entry in a list, or null. |
//! | `checksum` | See [`checksum`]. |

use std::time::Duration;

use rusqlite::{Connection, Result, ffi};

use crate::rules::id::Id;
use crate::rules::time::Timestamp;

/// The `user_version` that `SCHEMA` sets.
pub const FORMAT: i64 = 1;

const SCHEMA: &str = "
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS rows (
        number INTEGER PRIMARY KEY, slot INTEGER NOT NULL, id BLOB NOT NULL, version INTEGER NOT NULL,
        expires INTEGER, list INTEGER, due INTEGER, checksum INTEGER NOT NULL, bytes BLOB NOT NULL
    );
    CREATE INDEX IF NOT EXISTS by_slot ON rows (slot);
    CREATE INDEX IF NOT EXISTS by_expiry ON rows (expires) WHERE expires IS NOT NULL;
    CREATE INDEX IF NOT EXISTS by_due ON rows (list, due, id) WHERE list IS NOT NULL;
    PRAGMA user_version = 1;
    COMMIT;";

/// The first release does not know this table, and is not disturbed by it.
const MARKER_TABLE: &str = "
    CREATE TABLE IF NOT EXISTS marker (
        number INTEGER PRIMARY KEY, standing TEXT NOT NULL, writes INTEGER NOT NULL
    )";

/// Commits are synced, since a power cut would otherwise lose the last claims; `sync` makes the one
/// exception. The cache is small, because the operating system has one too. Freed space is zeroed,
/// because erasing a record could not otherwise reach its earlier versions. That needs the bundled
/// SQLite: 3.40 leaves copies behind when it moves rows between pages.
const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA cell_size_check = ON;
    PRAGMA cache_size = -8192;
    PRAGMA wal_autocheckpoint = 4096;";

/// SQLite does not wait for a checkpoint that another connection is making.
const CHECKPOINT_TRIES: usize = 3;
const CHECKPOINT_PAUSE: Duration = Duration::from_millis(500);

/// How many bytes a slot takes from each end of an id.
const SLOT_HALF_BYTES: usize = 4;

pub fn configure(connection: &Connection) -> Result<()> {
    connection.execute_batch(SETTINGS)
}

/// Folds the journal into the database and empties it, since it holds earlier versions of pages.
pub fn empty_journal(connection: &Connection) -> Result<()> {
    for _ in 0..CHECKPOINT_TRIES {
        let is_busy: bool =
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        if !is_busy {
            return Ok(());
        }
        std::thread::sleep(CHECKPOINT_PAUSE);
    }
    let code = ffi::Error::new(ffi::SQLITE_BUSY);
    Err(rusqlite::Error::SqliteFailure(code, None))
}

/// Reads the whole file, and fails at the first sign of damage.
pub fn check_integrity(connection: &Connection) -> Result<()> {
    let verdict: String =
        connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(damaged("it fails SQLite's integrity check"));
    }
    Ok(())
}

/// Creates the tables that the database lacks, unless it is in another format. Returns its format.
pub fn create_tables(connection: &Connection) -> Result<i64> {
    let format = connection.query_row("PRAGMA user_version", [], |row| row.get(0))?;
    match format {
        0 => connection.execute_batch(SCHEMA)?,
        FORMAT => {}
        other => return Ok(other),
    }
    connection.execute_batch(MARKER_TABLE)?;
    Ok(FORMAT)
}

/// Reports damage that SQLite has not noticed itself, as the error that it would give.
pub fn damaged(reason: &str) -> rusqlite::Error {
    let code = ffi::Error::new(ffi::SQLITE_CORRUPT);
    rusqlite::Error::SqliteFailure(code, Some(reason.to_owned()))
}

/// Returns the number under which an id is indexed. Several ids may share it.
///
/// An index of whole ids would be twice the size, and its random writes are most of what this
/// store costs. Half of the slot is the id's start, which allows a search by key. The other half
/// is its end, so that a key that many clients use does not pile up in one slot.
pub fn slot(id: Id) -> i64 {
    first_slot(id.as_bytes())
}

/// Returns the lowest slot of the ids that start with `prefix`.
pub fn first_slot(prefix: &[u8]) -> i64 {
    padded_slot(prefix, 0x00)
}

/// Returns the highest slot of the ids that start with `prefix`.
pub fn last_slot(prefix: &[u8]) -> i64 {
    padded_slot(prefix, 0xff)
}

fn padded_slot(prefix: &[u8], padding: u8) -> i64 {
    let mut id = [padding; Id::LEN];
    let length = prefix.len().min(Id::LEN);
    id[..length].copy_from_slice(&prefix[..length]);

    let mut slot = [0; 2 * SLOT_HALF_BYTES];
    slot[..SLOT_HALF_BYTES].copy_from_slice(&id[..SLOT_HALF_BYTES]);
    slot[SLOT_HALF_BYTES..].copy_from_slice(&id[Id::LEN - SLOT_HALF_BYTES..]);
    i64::from_be_bytes(slot)
}

/// Returns the CRC-32 of a row. SQLite checks its own structures, but not the data in them.
pub fn checksum(id: &[u8], bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(id);
    hasher.update(bytes);
    hasher.finalize()
}

/// Converts a time for `expires` or `due`. SQLite's integers are signed, so it saturates.
pub fn sql_time(time: Timestamp) -> i64 {
    i64::try_from(time.0).unwrap_or(i64::MAX)
}
