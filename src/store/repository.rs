//! Typed values on top of a store's rows.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::format::encryption::Keyring;
use super::format::{self, FormatError, Stored};
use super::{Fault, HandOver, Put, Result, Row, Store, StoreError, Swap};
use crate::clock::{Clock, Throttle};
use crate::rules::id::{Id, Kind};
use crate::rules::time::Timestamp;
use crate::rules::version::{Found, Version};
use crate::telemetry::trace::{self, Operation};

/// Reads and writes records, orders and every other [`Stored`] value.
///
/// Every write is conditional. A caller reads a value or guesses that there is none, works out the
/// next one, and writes it over the version that it saw. If someone else came first, the write
/// returns their value, and the caller decides again.
pub struct Repository<S> {
    pub store: S,
    keyring: Arc<ArcSwap<Keyring>>,
    clock: Arc<dyn Clock>,
    warnings: Throttle,
    /// Rows that cannot be read have their own, so that an outage cannot hide them.
    unreadable_warnings: Throttle,
}

#[derive(Debug)]
pub enum Written<T> {
    As(Version),
    /// Nothing was written. This is what is there.
    Conflict(Found<T>),
}

impl<S: Store> Repository<S> {
    pub fn new(store: S, keyring: Arc<ArcSwap<Keyring>>, clock: Arc<dyn Clock>) -> Self {
        Self {
            store,
            keyring,
            clock,
            warnings: Throttle::default(),
            unreadable_warnings: Throttle::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// The time by which to judge that something has expired. See [`Clock::bounds`].
    pub fn earliest_now(&self) -> Timestamp {
        self.clock.bounds().earliest
    }

    pub fn new_version(&self) -> Version {
        Version(self.clock.random())
    }

    pub async fn read<T: Stored>(&self, id: Id) -> Result<Found<T>> {
        let span = trace::child(Operation::Read(id.kind()));
        let row = self.store.get(id).await;
        span.end(&row);
        self.decode(id, row?.as_ref())
    }

    pub async fn write<T: Stored>(
        &self,
        id: Id,
        expect: Option<Version>,
        value: &T,
    ) -> Result<Written<T>> {
        self.write_as(id, expect, self.new_version(), value).await
    }

    /// Writes under a given version, for a caller that must know it even if the write fails.
    pub async fn write_as<T: Stored>(
        &self,
        id: Id,
        expect: Option<Version>,
        version: Version,
        value: &T,
    ) -> Result<Written<T>> {
        let put = self.encode(id, version, value)?;
        let span = trace::child(Operation::Write(id.kind()));
        let swap = self.store.swap(id, expect, put).await;
        span.end(&swap);
        self.written(id, version, swap?)
    }

    /// Makes the write that ends an attempt. See [`Store::swap_with_hand_over`].
    pub async fn save<T: Stored>(
        &self,
        id: Id,
        expect: Option<Version>,
        version: Version,
        value: &T,
        hand_over: Option<&HandOver>,
    ) -> Result<Written<T>> {
        let put = self.encode(id, version, value)?;
        let swap = match hand_over {
            Some(hand_over) => {
                self.store
                    .swap_with_hand_over(id, expect, put, hand_over)
                    .await?
            }
            None => self.store.swap(id, expect, put).await?,
        };
        self.written(id, version, swap)
    }

    /// Reads the result of a write that was made under `version`.
    fn written<T: Stored>(&self, id: Id, version: Version, swap: Swap) -> Result<Written<T>> {
        match swap {
            Swap::Applied => Ok(Written::As(version)),
            Swap::Conflict(row) => Ok(Written::Conflict(self.decode(id, row.as_ref())?)),
        }
    }

    /// Makes sure that no failover can take back a value that was read. Returns what has taken its
    /// place, if something has.
    ///
    /// A read may show a write that only the primary has. Writing it again makes it durable, and
    /// keeping its version disturbs nobody who is about to replace it.
    pub async fn confirm<T: Stored>(&self, id: Id, found: &Found<T>) -> Result<Option<Found<T>>> {
        let Found::Present { version, value } = found else {
            return Ok(None);
        };
        match self.write_as(id, Some(*version), *version, value).await? {
            Written::As(_) => Ok(None),
            Written::Conflict(current) => Ok(Some(current)),
        }
    }

    /// Writes what `change` makes of the current value, until nobody else comes in between.
    ///
    /// `found` is a guess at the current value. `change` may decline with `None`. Returns what is
    /// stored in the end.
    pub async fn update<T: Stored>(
        &self,
        id: Id,
        mut found: Found<T>,
        mut change: impl FnMut(&Found<T>) -> Option<T>,
    ) -> Result<Found<T>> {
        while let Some(value) = change(&found) {
            match self.write(id, found.version(), &value).await? {
                Written::As(version) => return Ok(Found::Present { version, value }),
                Written::Conflict(current) => found = current,
            }
        }
        Ok(found)
    }

    pub fn decode<T: Stored>(&self, id: Id, row: Option<&Row>) -> Result<Found<T>> {
        let Some(row) = row else {
            return Ok(Found::Absent);
        };
        let value = format::decode(id, &row.bytes, &self.keyring.load())
            .map_err(|cause| unreadable(id, cause))?;
        Ok(Found::Present {
            version: row.version,
            value,
        })
    }

    /// Logs an error that its caller outlives. `task` says what failed, as in "claim a key".
    ///
    /// At most one a second is a warning, so that an outage under load does not flood the log.
    pub fn log_error(&self, task: &str, error: &StoreError) {
        let warnings = match error.fault {
            Fault::Unreadable => &self.unreadable_warnings,
            _ => &self.warnings,
        };
        if warnings.allows() {
            tracing::warn!("cannot {task}: {error}");
        } else {
            tracing::debug!("cannot {task}: {error}");
        }
    }

    fn encode<T: Stored>(&self, id: Id, version: Version, value: &T) -> Result<Put> {
        let bytes = format::encode(id, value, &self.keyring.load())
            .map_err(|cause| unreadable(id, cause))?;
        let retention = value.retention();
        Ok(Put {
            row: Row { version, bytes },
            lifetime: retention.lifetime,
            due: retention.due,
        })
    }
}

fn unreadable(id: Id, cause: FormatError) -> StoreError {
    if id.kind() == Kind::Meta {
        return Fault::Unreadable.because(format!("the store cannot be read: {cause}"));
    }
    Fault::Unreadable.because(format!("the stored row {id} cannot be read: {cause}"))
}
