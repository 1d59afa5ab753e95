//! The bytes of a stored row, kept apart from the types that the rules work on.
//!
//! A row is its format's number, a byte of flags, and a payload. The payload is compressed where that
//! pays, and then encrypted if there is a `store.secret`. Rows are written in format 2 ([`v2`]). Rows
//! in format 1 ([`v1`]) are read for as long as they exist.
//!
//! Ids and fingerprints are part of the format too: see `rules::id` and `request::fingerprint`.

mod compression;
pub mod encryption;
mod v1;
mod v2;

use bytes::Bytes;

use self::encryption::Keyring;
use crate::rules::fleet::Fleet;
use crate::rules::guard::Guard;
use crate::rules::history::RuleHistory;
use crate::rules::id::Id;
use crate::rules::order::Order;
use crate::rules::record::Record;
use crate::rules::retention::Retention;
use crate::rules::variants::Roster;

/// The format's number and the flags.
const HEAD_BYTES: usize = 2;
const COMPRESSED: u8 = 1;
const ENCRYPTED: u8 = 2;

/// Enough for most rows, so that encoding rarely has to grow its buffer.
const USUAL_ROW_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    V1 = 1,
    V2 = 2,
}

impl Format {
    fn from_number(number: u8) -> Result<Self, FormatError> {
        match number {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            _ => Err(FormatError::LaterFormat(number)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("it is in format {0}, which this version does not know; upgrade onceward")]
    LaterFormat(u8),
    #[error("it is in a state that this version does not know; upgrade onceward")]
    LaterState,
    #[error("it is encrypted with a secret that `store.secret` does not list; add that secret")]
    UnknownSecret,
    #[error("it is damaged; restore the store from a backup")]
    Damaged,
}

/// A value that can be kept in a row.
pub trait Stored: Sized + Send + Sync {
    /// The format that [`Stored::write`] writes.
    const FORMAT: Format = Format::V2;

    fn retention(&self) -> Retention;

    /// Whether the row is likely to stay long enough for compression to pay.
    fn is_lasting(&self) -> bool {
        false
    }

    fn write(&self, payload: &mut Vec<u8>) -> Result<(), FormatError>;

    fn read(format: Format, payload: Bytes) -> Result<Self, FormatError>;
}

pub fn encode<T: Stored>(id: Id, value: &T, keyring: &Keyring) -> Result<Bytes, FormatError> {
    let mut row = Vec::with_capacity(USUAL_ROW_BYTES);
    row.resize(HEAD_BYTES, 0);
    value.write(&mut row)?;

    let mut flags = 0;
    if value.is_lasting()
        && let Some(compressed) = compression::compress(&row[HEAD_BYTES..])
    {
        row.truncate(HEAD_BYTES);
        row.extend_from_slice(&compressed);
        flags |= COMPRESSED;
    }
    if keyring.encrypts() {
        keyring.encrypt(id, &mut row, HEAD_BYTES)?;
        flags |= ENCRYPTED;
    }
    row[..HEAD_BYTES].copy_from_slice(&[T::FORMAT as u8, flags]);
    Ok(row.into())
}

pub fn decode<T: Stored>(id: Id, row: &Bytes, keyring: &Keyring) -> Result<T, FormatError> {
    let &[number, flags] = row.first_chunk().ok_or(FormatError::Damaged)?;
    let format = Format::from_number(number)?;
    let mut payload = row.slice(HEAD_BYTES..);
    if flags & ENCRYPTED != 0 {
        payload = keyring.decrypt(id, &payload)?.into();
    }
    if flags & COMPRESSED != 0 {
        payload = compression::expand(&payload)?.into();
    }
    T::read(format, payload)
}

/// Decrypts a row of any kind and format with `from`, and encrypts it with `to`.
pub fn reencrypt(id: Id, row: &[u8], from: &Keyring, to: &Keyring) -> Result<Bytes, FormatError> {
    let (&[number, flags], payload) = row.split_first_chunk().ok_or(FormatError::Damaged)?;
    let format = Format::from_number(number)?;
    let mut new_row = Vec::with_capacity(row.len() + encryption::OVERHEAD_BYTES);
    new_row.extend_from_slice(&[format as u8, flags & !ENCRYPTED]);
    if flags & ENCRYPTED == 0 {
        new_row.extend_from_slice(payload);
    } else {
        new_row.extend_from_slice(&from.decrypt(id, payload)?);
    }
    if to.encrypts() {
        to.encrypt(id, &mut new_row, HEAD_BYTES)?;
        new_row[1] |= ENCRYPTED;
    }
    Ok(new_row.into())
}

/// Labels the row of a [`StoreHeader`] as format 2, so that the first release refuses to start on the
/// store. That release knows no other way to be kept out. The next start of a proxy undoes this.
pub fn close_to_first_release(header_row: &[u8]) -> Bytes {
    let mut row = header_row.to_vec();
    if let Some(number) = row.first_mut() {
        *number = Format::V2 as u8;
    }
    row.into()
}

impl Stored for Record {
    fn retention(&self) -> Retention {
        Retention::of_record(self)
    }

    fn is_lasting(&self) -> bool {
        !matches!(self, Self::Reserved { .. } | Self::Running { .. })
    }

    fn write(&self, payload: &mut Vec<u8>) -> Result<(), FormatError> {
        v2::write_record(self, payload)
    }

    fn read(format: Format, payload: Bytes) -> Result<Self, FormatError> {
        match format {
            Format::V1 => v1::read_record(&payload),
            Format::V2 => v2::read_record(payload),
        }
    }
}

impl Stored for Order {
    fn retention(&self) -> Retention {
        Retention::of_order(self)
    }

    fn write(&self, payload: &mut Vec<u8>) -> Result<(), FormatError> {
        v2::write_order(self, payload)
    }

    fn read(format: Format, payload: Bytes) -> Result<Self, FormatError> {
        match format {
            Format::V1 => v1::read_order(&payload),
            Format::V2 => v2::read_order(payload),
        }
    }
}

impl Stored for Guard {
    fn retention(&self) -> Retention {
        Retention::lasting(self.lifetime)
    }

    fn write(&self, payload: &mut Vec<u8>) -> Result<(), FormatError> {
        v2::write_guard(self, payload)
    }

    fn read(format: Format, payload: Bytes) -> Result<Self, FormatError> {
        match format {
            Format::V1 => Err(FormatError::Damaged),
            Format::V2 => v2::read_guard(payload),
        }
    }
}

impl Stored for Roster {
    fn retention(&self) -> Retention {
        Retention::lasting(self.lifetime)
    }

    fn write(&self, payload: &mut Vec<u8>) -> Result<(), FormatError> {
        v2::write_roster(self, payload)
    }

    fn read(format: Format, payload: Bytes) -> Result<Self, FormatError> {
        match format {
            Format::V1 => Err(FormatError::Damaged),
            Format::V2 => v2::read_roster(payload),
        }
    }
}

impl Stored for RuleHistory {
    fn retention(&self) -> Retention {
        Retention::FOR_EVER
    }

    fn is_lasting(&self) -> bool {
        true
    }

    fn write(&self, payload: &mut Vec<u8>) -> Result<(), FormatError> {
        v2::write_rule_history(self, payload)
    }

    fn read(format: Format, payload: Bytes) -> Result<Self, FormatError> {
        match format {
            Format::V1 => Err(FormatError::Damaged),
            Format::V2 => v2::read_rule_history(payload),
        }
    }
}

impl Stored for Fleet {
    fn retention(&self) -> Retention {
        Retention::FOR_EVER
    }

    /// Its members repeat each other's upstreams, so it compresses well.
    fn is_lasting(&self) -> bool {
        true
    }

    fn write(&self, payload: &mut Vec<u8>) -> Result<(), FormatError> {
        v2::write_fleet(self, payload)
    }

    fn read(format: Format, payload: Bytes) -> Result<Self, FormatError> {
        match format {
            Format::V1 => Err(FormatError::Damaged),
            Format::V2 => v2::read_fleet(payload),
        }
    }
}

/// The row at [`Id::HEADER`].
pub struct StoreHeader {
    /// The digest of the `[client]` rules that were last in force. The first release checks it.
    pub client_rules: String,
}

impl Stored for StoreHeader {
    /// Every release reads the header before it starts. It stays in format 1, so that an instance of
    /// the first release can still restart in the middle of a rolling upgrade.
    const FORMAT: Format = Format::V1;

    fn retention(&self) -> Retention {
        Retention::FOR_EVER
    }

    fn write(&self, payload: &mut Vec<u8>) -> Result<(), FormatError> {
        v1::write_header(self, payload)
    }

    /// Both formats have the same payload: see [`close_to_first_release`].
    fn read(_: Format, payload: Bytes) -> Result<Self, FormatError> {
        v1::read_header(&payload)
    }
}
