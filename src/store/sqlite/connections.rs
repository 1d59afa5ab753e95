//! The database's two connections, which follow its path.
//!
//! A process that has a file open does not notice when it is deleted, or when a backup takes its
//! name. It would go on writing where no restart will look. So the writer compares the path with its
//! file before each transaction, and opens what is there now. The marker then shows what was lost.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rusqlite::Connection;

use super::files::{self, Files};
use super::journal::Journal;
use super::space::Space;
use crate::store::{Access, Fault, Result};

/// The writer's side. Dropping it closes both connections, and then unlocks the folder.
pub struct Connections {
    access: Access,
    reader: Arc<Reader>,
    /// `None` while the path leads to no usable database.
    open: Option<Open>,
}

pub struct Open {
    pub writer: Connection,
    pub journal: Journal,
    /// This is the last field, so that the folder's lock is released after the connection closes.
    files: Files,
}

/// The connection for listings.
pub struct Reader {
    folder: PathBuf,
    connection: Mutex<Option<Connection>>,
}

impl Connections {
    pub fn open(folder: &Path, access: Access) -> Result<Self> {
        let mut connections = Self {
            access,
            reader: Arc::new(Reader {
                folder: folder.to_owned(),
                connection: Mutex::default(),
            }),
            open: None,
        };
        connections.connect(Files::open(folder, access)?)?;
        Ok(connections)
    }

    pub fn reader(&self) -> Arc<Reader> {
        self.reader.clone()
    }

    pub fn folder(&self) -> &Path {
        &self.reader.folder
    }

    /// Closes the database if its path no longer leads to it. Returns whether it did.
    pub fn close_if_replaced(&mut self) -> bool {
        let Some(open) = self.open.take_if(|open| open.files.is_replaced()) else {
            return false;
        };
        tracing::error!(
            "the store in {} has been deleted or replaced",
            self.folder().display()
        );
        self.reader.lock().take();
        // This folds the journal into the file that it belongs to. If it stayed beside the new file,
        // SQLite would take it for that one's.
        if let Err(error) = open.writer.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)") {
            tracing::warn!("cannot empty the journal of the store's earlier file: {error}");
        }
        true
    }

    /// The writer's connection and its journal. After a close, this opens what the path leads to.
    pub fn get(&mut self) -> Result<&mut Open> {
        match self.open.take() {
            Some(open) => Ok(self.open.insert(open)),
            None => self.connect(Files::reopen(self.folder(), self.access)?),
        }
    }

    pub fn is_sync_overdue(&self) -> bool {
        let open = self.open.as_ref();
        open.is_some_and(|open| open.journal.is_sync_overdue())
    }

    fn connect(&mut self, files: Files) -> Result<&mut Open> {
        Space::new(self.folder()).make_room_to_open();
        let writer = files.connect_and_check(self.access)?;
        let journal = Journal::take_over(&writer)
            .map_err(|error| files::cannot_open(self.folder(), error))?;
        *self.reader.lock() = Some(files.connect()?);
        Ok(self.open.insert(Open {
            writer,
            journal,
            files,
        }))
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        self.reader.lock().take();
    }
}

impl Reader {
    /// Runs a listing on the calling thread, which it blocks.
    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let connection = self.lock();
        let Some(connection) = connection.as_ref() else {
            return Err(Fault::Unavailable.because("the store is closed"));
        };
        query(connection).map_err(|error| files::explain(&self.folder, &error))
    }

    /// A listing that panicked has changed nothing, so the connection is still good.
    fn lock(&self) -> MutexGuard<'_, Option<Connection>> {
        self.connection
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
