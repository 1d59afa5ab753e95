//! Loads the Lua scripts, and builds the commands that run them.
//!
//! Each script describes its own arguments and replies, at the top of its file.

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use redis::{Cmd, Value};

use super::layout::Layout;
use super::link::Link;
use crate::rules::marker::Standing;
use crate::rules::time::{Timestamp, millis};
use crate::store::backend::Write;
use crate::store::{List, Result};

const SWAP_SOURCE: &str = include_str!("swap.lua");
const DUE_SOURCE: &str = include_str!("due.lua");
const PRUNE_SOURCE: &str = include_str!("prune.lua");
const MARK_SOURCE: &str = include_str!("mark.lua");
const EXPORT_SOURCE: &str = include_str!("export.lua");
const CLEAR_SOURCE: &str = include_str!("clear.lua");

// Redis names a script by its SHA-1.
static SWAP_SHA1: LazyLock<String> = LazyLock::new(|| sha1_hex(SWAP_SOURCE));
static DUE_SHA1: LazyLock<String> = LazyLock::new(|| sha1_hex(DUE_SOURCE));
static PRUNE_SHA1: LazyLock<String> = LazyLock::new(|| sha1_hex(PRUNE_SOURCE));
static MARK_SHA1: LazyLock<String> = LazyLock::new(|| sha1_hex(MARK_SOURCE));
static EXPORT_SHA1: LazyLock<String> = LazyLock::new(|| sha1_hex(EXPORT_SOURCE));
static CLEAR_SHA1: LazyLock<String> = LazyLock::new(|| sha1_hex(CLEAR_SOURCE));

/// The lists, and the two keys of the marker.
const KEYS_BEFORE_ROWS: usize = List::ALL.len() + 2;

/// The reply of `due.lua`, in the shape that redis-rs decodes: whether the page is full, and for
/// each entry the row's key and its due time.
pub type DueReply = (bool, Vec<(Vec<u8>, u64)>);

pub async fn load(link: &Link) -> Result<()> {
    for source in [
        SWAP_SOURCE,
        DUE_SOURCE,
        PRUNE_SOURCE,
        MARK_SOURCE,
        EXPORT_SOURCE,
        CLEAR_SOURCE,
    ] {
        let mut command = redis::cmd("SCRIPT");
        command.arg("LOAD").arg(source);
        link.query::<String>(&command).await?;
    }
    Ok(())
}

/// Builds a run of `due.lua`, which reads one page of a list.
pub fn due(list_key: &[u8], from: Timestamp, until: Timestamp, limit: usize) -> Cmd {
    let key_count = 1;
    let mut command = redis::cmd("EVALSHA");
    command.arg(&*DUE_SHA1).arg(key_count).arg(list_key);
    command.arg(from.0).arg(until.0).arg(limit);
    command
}

/// Builds a run of `prune.lua`, which drops those of a list's entries whose rows have expired.
pub fn prune(list_key: &[u8], entries: &[(Vec<u8>, u64)]) -> Cmd {
    let key_count = 1 + entries.len();
    let mut command = redis::cmd("EVALSHA");
    command.arg(&*PRUNE_SHA1).arg(key_count).arg(list_key);
    for (row_key, _) in entries {
        command.arg(row_key);
    }
    command
}

/// Builds a run of `mark.lua`, which replaces a marker's standing.
pub fn mark(layout: &Layout, shard: usize, expect: &Standing, new: &Standing) -> Cmd {
    let key_count = 2;
    let mut command = redis::cmd("EVALSHA");
    command.arg(&*MARK_SHA1).arg(key_count);
    command.arg(layout.standing_key(shard));
    command.arg(layout.list_key(shard, List::Unsettled));
    command.arg(expect.to_string()).arg(new.to_string());
    command
}

/// Builds a run of `export.lua`, which reads rows with their lifetimes and list entries.
pub fn export(list_keys: &[Vec<u8>], row_keys: &[Vec<u8>], page_bytes: usize) -> Cmd {
    let key_count = list_keys.len() + row_keys.len();
    let mut command = redis::cmd("EVALSHA");
    command.arg(&*EXPORT_SHA1).arg(key_count);
    command.arg(list_keys).arg(row_keys);
    command.arg(list_keys.len()).arg(page_bytes);
    command
}

/// Builds a run of `clear.lua`, which deletes keys if the marker has this standing.
pub fn clear(standing_key: &[u8], standing: &Standing, keys: &[Vec<u8>]) -> Cmd {
    let key_count = 1 + keys.len();
    let mut command = redis::cmd("EVALSHA");
    command.arg(&*CLEAR_SHA1).arg(key_count).arg(standing_key);
    command.arg(keys).arg(standing.to_string());
    command
}

/// Builds a run of `swap.lua` for writes that share their shard, standing and headroom with `first`.
/// `buffer` is scratch space.
pub fn swap<'a>(
    first: &Write,
    writes: impl Iterator<Item = &'a Write> + Clone,
    layout: &Layout,
    buffer: &mut Vec<u8>,
) -> Cmd {
    let shard = layout.shard(first.id);
    let write_count = writes.clone().count();
    let row_bytes = writes.clone().map(|write| write.put.row.bytes.len()).sum();
    let mut command = allocate_swap(write_count, row_bytes);

    let key_count = KEYS_BEFORE_ROWS + write_count;
    command.arg("EVALSHA").arg(&*SWAP_SHA1).arg(key_count);
    for list in List::ALL {
        command.arg(layout.list_key(shard, list));
    }
    command.arg(layout.standing_key(shard));
    command.arg(layout.count_key(shard));
    for write in writes.clone() {
        command.arg(layout.row_key(write.id, buffer));
    }

    let least_count = writes.clone().map(|write| write.marker.writes).max();
    command.arg(first.marker.standing.to_string());
    command.arg(least_count.unwrap_or_default());
    command.arg(u8::from(first.uses_headroom));
    for write in writes {
        add_write_arguments(&mut command, write, buffer);
    }
    command
}

/// The marker's new count, if this is the reply of `swap.lua` for a write that it applied.
pub fn writes_if_applied(reply: &Value) -> Option<u64> {
    match reply {
        Value::Int(count @ 1..) => Some(count.cast_unsigned()),
        _ => None,
    }
}

/// Whether this is the reply of `swap.lua` when the marker is not as expected.
pub fn met_other_marker(reply: &Value) -> bool {
    matches!(reply, Value::Int(0))
}

/// Whether this is the reply of `swap.lua` for a write that met a row too large to return.
pub fn met_large_row(reply: &Value) -> bool {
    matches!(reply, Value::Int(-1))
}

/// Returns an empty command with room for a run of `swap.lua`, so that no row is copied twice.
fn allocate_swap(write_count: usize, row_bytes: usize) -> Cmd {
    // The command has three words, and three arguments before the writes. A write adds a key and
    // four arguments.
    let argument_count = 6 + KEYS_BEFORE_ROWS + 5 * write_count;
    let estimated_bytes = 300 + 100 * write_count + row_bytes;
    Cmd::with_capacity(argument_count, estimated_bytes)
}

/// Adds the expected version, the value, the lifetime and the list entry.
fn add_write_arguments(command: &mut Cmd, write: &Write, buffer: &mut Vec<u8>) {
    let put = &write.put;
    let mut digits = itoa::Buffer::new();

    match write.expect {
        Some(version) => command.arg(version.0.to_be_bytes().as_slice()),
        None => command.arg(""),
    };

    buffer.clear();
    buffer.extend_from_slice(&put.row.version.0.to_be_bytes());
    buffer.extend_from_slice(&put.row.bytes);
    command.arg(buffer.as_slice());

    match put.lifetime {
        // Redis refuses a lifetime of 0.
        Some(lifetime) => command.arg(digits.format(millis(lifetime).max(1))),
        None => command.arg(""),
    };

    buffer.clear();
    if let Some((list, due)) = put.due {
        buffer.push(list_digit(list));
        buffer.extend_from_slice(digits.format(due.0).as_bytes());
    } else if let Some(list) = list_to_leave(write) {
        buffer.push(list_digit(list));
    } else {
        buffer.push(b'0');
    }
    command.arg(buffer.as_slice());
}

/// Returns the list in which an earlier version of the row may be. Records and events have several, and
/// the script clears them all when it is given any.
fn list_to_leave(write: &Write) -> Option<List> {
    let kind = write.id.kind();
    List::ALL.into_iter().find(|list| list.kind() == kind)
}

/// Returns the list's position among the script's keys, which Lua counts from 1.
fn list_digit(list: List) -> u8 {
    b'1' + list as u8
}

fn sha1_hex(source: &str) -> String {
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, source.as_bytes()))
}
