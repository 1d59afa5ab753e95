//! Sends a batch of reads and writes as one call of the function in `exchange.sql`, and answers each.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use bytes::Bytes;
use tokio_postgres::types::{ToSql, Type};

use super::call::{Call, Op, Reply};
use super::connection::Connection;
use super::counts;
use super::failure::{Failure, Remedy};
use crate::rules::id::Id;
use crate::rules::marker::{ShardMarker, Standing};
use crate::rules::time::Timestamp;
use crate::store::backend::{Write, Wrote};
use crate::store::{Fault, Row, Version, hand_over};

/// A batch takes no more writes once it has this many bytes. One parameter holds at most 1 GiB.
const FULL_BATCH_BYTES: usize = 8 << 20;

/// A thousand years. A much longer lifetime would end past the server's last timestamp.
const LONGEST_LIFETIME: Duration = Duration::from_hours(1000 * 365 * 24);

/// Removes from `waiting` the calls that can share a batch, and returns them.
pub fn take_batch(waiting: &mut Vec<Call>) -> Vec<Call> {
    let mut standing = None;
    let mut bytes = 0;
    let fitting = waiting.extract_if(.., |call| match &call.op.op {
        Op::Get(_) | Op::ReadMarker => true,
        Op::Statement(_) => false,
        Op::Write(write) => {
            let standing = standing.get_or_insert_with(|| write.marker.standing.clone());
            if *standing != write.marker.standing || bytes >= FULL_BATCH_BYTES {
                return false;
            }
            bytes += write.put.row.bytes.len();
            true
        }
    });
    fitting.collect()
}

/// Runs the batch, and returns the reply to each of its calls.
pub async fn run(connection: &Connection, calls: &[Call]) -> Result<Vec<Reply>, Failure> {
    let request = Request::new(calls);
    let rows = request.send(connection).await?;
    let Some(response) = Response::read(&rows) else {
        let problem = "gave a result that is not the store's; use another `store.prefix`";
        let origin = connection.origin();
        return Err(Failure::new(
            Fault::Uncertain,
            Remedy::None,
            origin,
            problem,
        ));
    };

    let mut confirmed_writes = 0;
    if response.applied.as_ref().is_some_and(|ids| !ids.is_empty()) {
        let counts = &connection.database.counts;
        confirmed_writes = counts.confirm(&request.marker, &response.counts);
    }
    Ok(response.into_replies(calls, confirmed_writes))
}

/// What is sent for a batch.
#[derive(Default)]
struct Request<'a> {
    /// The first write to each row. Claims come first, and each part is sorted by id.
    writes: Vec<&'a Write>,
    read_ids: Vec<&'a [u8]>,
    /// What all the writes expect.
    marker: ShardMarker,
    needs_marker: bool,
}

impl<'a> Request<'a> {
    fn new(calls: &'a [Call]) -> Self {
        let mut request = Self::default();
        let mut written_ids = HashSet::with_capacity(calls.len());
        for call in calls {
            match &call.op.op {
                Op::Get(id) => request.read_ids.push(id.as_bytes()),
                Op::ReadMarker => request.needs_marker = true,
                Op::Statement(_) => {}
                // A statement cannot write a row twice. This one is judged by what the first leaves.
                Op::Write(write) if !written_ids.insert(write.id) => {
                    request.read_ids.push(write.id.as_bytes());
                }
                Op::Write(write) => {
                    request.needs_marker = true;
                    request.marker.standing = write.marker.standing.clone();
                    request.marker.writes = request.marker.writes.max(write.marker.writes);
                    request.writes.push(write);
                }
            }
        }
        let order = |write: &&Write| (write.expect.is_some(), write.id);
        request.writes.sort_unstable_by_key(order);
        request
    }

    async fn send(&self, connection: &Connection) -> Result<Vec<tokio_postgres::Row>, Failure> {
        let database = &connection.database;
        let slot = (!self.writes.is_empty()).then(|| database.counts.take_slot());
        let own_slot = slot.as_ref().map_or(0, |slot| slot.index as i32);
        let mut slot_count = 0;
        if self.needs_marker {
            slot_count = database.counts.slot_count() as i32;
        }
        let patience_ms = database.server_patience_ms().to_string();
        let standing = self.marker.standing.to_string().into_bytes();
        let least_writes = self.marker.writes.cast_signed();

        let claim_count = self.writes.partition_point(|write| write.expect.is_none()) as i32;
        let ids = self.column(|write| &write.id.as_bytes()[..]);
        let expects = self.column(|write| write.expect.map(sql_version));
        let versions = self.column(|write| sql_version(write.put.row.version));
        let lifetimes_ms = self.column(|write| write.put.lifetime.map(sql_lifetime));
        let lists = self.column(|write| write.put.due.map(|(list, _)| list as i16));
        let dues = self.column(|write| write.put.due.map(|(_, due)| sql_time(due)));
        let contents = self.column(|write| &write.put.row.bytes[..]);

        let parameters: [(&(dyn ToSql + Sync), Type); 15] = [
            (&patience_ms, Type::TEXT),
            (&database.counts.counter, Type::INT4),
            (&slot_count, Type::INT4),
            (&own_slot, Type::INT4),
            (&standing, Type::BYTEA),
            (&least_writes, Type::INT8),
            (&claim_count, Type::INT4),
            (&ids, Type::BYTEA_ARRAY),
            (&expects, Type::INT8_ARRAY),
            (&versions, Type::INT8_ARRAY),
            (&lifetimes_ms, Type::INT8_ARRAY),
            (&lists, Type::INT2_ARRAY),
            (&dues, Type::INT8_ARRAY),
            (&contents, Type::BYTEA_ARRAY),
            (&self.read_ids, Type::BYTEA_ARRAY),
        ];
        let sql = &database.schema.exchange;
        let query = connection.client.query_typed(sql, &parameters);
        if self.writes.is_empty() {
            return connection.run(query).await;
        }
        let query = connection.flushes.run(query, || self.hand_over());
        connection.commit(query).await
    }

    fn hand_over(&self) {
        // The server sends large rows before it commits, and rolls back if nobody takes them.
        let bytes: usize = self
            .writes
            .iter()
            .map(|write| write.put.row.bytes.len())
            .sum();
        if !self.read_ids.is_empty() || bytes > hand_over::MAX_BYTES_UNDER_WAY {
            return;
        }
        for write in &self.writes {
            if let Some(hand_over) = &write.hand_over {
                hand_over.complete();
            }
        }
    }

    fn column<T>(&self, value_of: impl Fn(&'a Write) -> T) -> Vec<T> {
        self.writes.iter().copied().map(value_of).collect()
    }
}

/// What came back for a batch.
struct Response {
    standing: Standing,
    counts: Vec<u64>,
    /// `None` if the marker was not as the writes expected.
    applied: Option<HashSet<Id>>,
    /// The live rows among those that were read or not written.
    found: HashMap<Id, Row>,
    /// The live rows that the result had no room for.
    left_out: HashSet<Id>,
}

impl Response {
    fn read(rows: &[tokio_postgres::Row]) -> Option<Self> {
        let (head, rows) = rows.split_first()?;
        let standing: Option<&[u8]> = head.try_get(0).ok()?;
        let standing = String::from_utf8_lossy(standing.unwrap_or_default());
        let counts: Option<Vec<i64>> = head.try_get(1).ok()?;
        let counts = counts.into_iter().flatten().map(i64::cast_unsigned);
        let applied = match head.try_get::<_, Option<Vec<&[u8]>>>(2).ok()? {
            Some(ids) => Some(ids.into_iter().map(Id::from_bytes).collect::<Option<_>>()?),
            None => None,
        };

        let mut found = HashMap::with_capacity(rows.len());
        let mut left_out = HashSet::new();
        for row in rows {
            let id = Id::from_bytes(row.try_get(3).ok()?)?;
            let version = Version(row.try_get::<_, i64>(4).ok()?.cast_unsigned());
            let Some(bytes) = row.try_get(5).ok()? else {
                left_out.insert(id);
                continue;
            };
            let bytes = Bytes::copy_from_slice(bytes);
            found.insert(id, Row { version, bytes });
        }
        Some(Self {
            standing: Standing::from_text(&standing),
            counts: counts.collect(),
            applied,
            found,
            left_out,
        })
    }

    fn into_replies(mut self, calls: &[Call], confirmed_writes: u64) -> Vec<Reply> {
        let replies = calls.iter().map(|call| match &call.op.op {
            Op::Get(id) if self.left_out.contains(id) => Reply::SendAgain,
            Op::Get(id) => Reply::Row(self.found.get(id).cloned()),
            Op::Write(write) => self.reply_to(write, confirmed_writes),
            Op::ReadMarker => Reply::Marker(ShardMarker {
                standing: self.standing.clone(),
                writes: counts::sum(&self.counts),
            }),
            Op::Statement(_) => Reply::SendAgain,
        });
        replies.collect()
    }

    /// Must be called in the order of the calls, since only a row's first write was sent.
    fn reply_to(&mut self, write: &Write, writes: u64) -> Reply {
        let Some(applied) = &mut self.applied else {
            return Reply::Wrote(Wrote::OtherMarker);
        };
        if applied.remove(&write.id) {
            return Reply::Wrote(Wrote::Applied { writes });
        }
        if self.left_out.contains(&write.id) {
            return Reply::SendAgain;
        }
        // The row is read after the writes, so it may have become what this one expects.
        let row = self.found.get(&write.id);
        let version = row.map(|row| row.version);
        if version == write.expect || version == Some(write.put.row.version) {
            return Reply::SendAgain;
        }
        Reply::Wrote(Wrote::Conflict(row.cloned()))
    }
}

pub fn sql_time(time: Timestamp) -> i64 {
    time.0.try_into().unwrap_or(i64::MAX)
}

fn sql_version(version: Version) -> i64 {
    version.0.cast_signed()
}

fn sql_lifetime(lifetime: Duration) -> i64 {
    lifetime.min(LONGEST_LIFETIME).as_millis() as i64
}
