//! The store's contents: conditional writes, and rows that expire on virtual time.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use onceward::rules::guard::Guard;
use onceward::rules::id::{Id, Kind};
use onceward::rules::order::Order;
use onceward::rules::record::Record;
use onceward::rules::time::Timestamp;
use onceward::store::format::decode;
use onceward::store::{Put, Row, Swap, Version};

use crate::world::{Bug, World};
use crate::{checks, payments};

#[derive(Default)]
pub struct Rows {
    by_id: BTreeMap<Id, StoredRow>,
    /// No row expires before this time, so most calls need not look at any.
    next_expiry: Timestamp,
}

#[derive(Clone)]
pub struct StoredRow {
    pub put: Put,
    pub written: Timestamp,
    pub expires: Timestamp,
}

/// A conditional write on its way to the store.
#[derive(Clone)]
pub struct Write {
    pub id: Id,
    pub expect: Option<Version>,
    pub put: Put,
}

#[derive(Debug)]
pub enum Value {
    Record(Record),
    Order(Order),
    Guard(Guard),
    /// The header, or the history of rules.
    AboutStore,
    /// What only operators read.
    History,
}

impl Value {
    pub fn of(id: Id, row: &Row) -> Self {
        let keyring = Default::default();
        match id.kind() {
            Kind::Order => Self::Order(decode(id, &row.bytes, &keyring).unwrap()),
            Kind::Guard => Self::Guard(decode(id, &row.bytes, &keyring).unwrap()),
            Kind::Meta => Self::AboutStore,
            Kind::History => Self::History,
            Kind::Record | Kind::Event => Self::Record(decode(id, &row.bytes, &keyring).unwrap()),
        }
    }
}

fn record(id: Id, row: &Row) -> Option<Record> {
    match Value::of(id, row) {
        Value::Record(record) => Some(record),
        Value::Order(_) | Value::Guard(_) | Value::AboutStore | Value::History => None,
    }
}

impl Rows {
    pub fn get(&self, id: Id) -> Option<&StoredRow> {
        self.by_id.get(&id)
    }

    pub fn row(&self, id: Id) -> Option<Row> {
        Some(self.get(id)?.put.row.clone())
    }

    pub fn record(&self, id: Id) -> Option<Record> {
        record(id, &self.get(id)?.put.row)
    }

    pub fn order(&self, id: Id) -> Option<Order> {
        match Value::of(id, &self.get(id)?.put.row) {
            Value::Order(order) => Some(order),
            _ => None,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Id, &StoredRow)> {
        self.by_id.iter()
    }

    pub fn set(&mut self, id: Id, row: Option<StoredRow>) {
        let Some(row) = row else {
            self.by_id.remove(&id);
            return;
        };
        self.next_expiry = self.next_expiry.min(row.expires);
        self.by_id.insert(id, row);
    }

    pub fn take_expired(&mut self, now: Timestamp) -> Vec<(Id, StoredRow)> {
        let mut expired = Vec::new();
        if now < self.next_expiry {
            return expired;
        }
        self.next_expiry = Timestamp::MAX;
        for (id, row) in std::mem::take(&mut self.by_id) {
            if now >= row.expires {
                expired.push((id, row));
            } else {
                self.set(id, Some(row));
            }
        }
        expired
    }
}

impl Write {
    pub fn apply(&self, world: &World) -> Swap {
        let mut rows = world.rows();
        let current = rows.row(self.id);
        let version = current.as_ref().map(|row| row.version);
        let is_repeat = version == Some(self.put.row.version);
        if version != self.expect && !is_repeat && !self.bug_lets_through(world, &rows) {
            return Swap::Conflict(current);
        }
        world.note("write", format_args!("{self}"));
        if self.id.kind() == Kind::Event
            && let Some(record) = self.record()
        {
            checks::event_is_written(world, rows.record(self.id).as_ref(), &record);
        }
        if self.id.kind() == Kind::Order
            && let Value::Order(order) = Value::of(self.id, &self.put.row)
        {
            payments::order_is_written(world, &order);
        }
        if self.bug_leaves_no_row(world) {
            rows.set(self.id, None);
            return Swap::Applied;
        }
        let now = world.now();
        let expires = match self.lifetime(world) {
            Some(lifetime) => now + lifetime,
            None => Timestamp::MAX,
        };
        let row = StoredRow {
            put: self.put.clone(),
            written: now,
            expires,
        };
        rows.set(self.id, Some(row));
        Swap::Applied
    }

    fn record(&self) -> Option<Record> {
        record(self.id, &self.put.row)
    }

    fn bug_leaves_no_row(&self, world: &World) -> bool {
        match world.bug {
            Some(Bug::NoTombstone) => self.record() == Some(Record::Released),
            Some(Bug::SkippedEventDropped) => matches!(self.record(), Some(Record::Skipped(_))),
            Some(Bug::NoBarrier) => matches!(self.record(), Some(Record::Barrier { .. })),
            _ => false,
        }
    }

    /// Whether a planted bug applies this write although its condition has failed.
    fn bug_lets_through(&self, world: &World, rows: &Rows) -> bool {
        match world.bug {
            Some(Bug::LeaseTakeover) => match rows.record(self.id) {
                Some(Record::Running { deadline, .. }) => {
                    self.expect.is_none() && deadline <= world.now()
                }
                _ => false,
            },
            Some(Bug::UnconditionalRelease) => self.record() == Some(Record::Released),
            Some(Bug::SharedOrderLock) => self.id.kind() == Kind::Order,
            _ => false,
        }
    }

    /// The lifetime that the write asks for, unless a planted bug cuts it down to `ttl`.
    fn lifetime(&self, world: &World) -> Option<Duration> {
        let Some(bug) = world.bug else {
            return self.put.lifetime;
        };
        let is_cut = match (bug, self.record()) {
            (Bug::UnknownExpiresWithTtl, Some(Record::Unknown(_))) => {
                self.id.kind() == Kind::Record
            }
            (Bug::ParkedEventExpires, Some(Record::Unknown(_))) => self.id.kind() == Kind::Event,
            (Bug::MoveExpiresWithTtl, Some(Record::Done(_))) => true,
            (Bug::GuardExpiresWithTtl, _) => self.id.kind() == Kind::Guard,
            _ => false,
        };
        if is_cut {
            return Some(world.lifetimes.ttl);
        }
        self.put.lifetime
    }
}

/// For the trace.
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.18} ", self.id)?;
        match Value::of(self.id, &self.put.row) {
            Value::Order(order) => write!(f, "{order:.18?}"),
            Value::Guard(guard) => write!(f, "guard of {:.18}, {:?}", guard.record, guard.lifetime),
            Value::AboutStore => write!(f, "about the store"),
            Value::History => write!(f, "history"),
            Value::Record(Record::Barrier { generation, .. }) => {
                write!(f, "barrier {generation:?}")
            }
            Value::Record(Record::Done(done)) => {
                let body = done.answer.map(|answer| answer.body);
                write!(f, "done {body:?}, moves: {}", done.moves.is_some())
            }
            Value::Record(record) => {
                // No deadline has passed at time zero, so this is the state as it was written.
                let state = record.state(Timestamp(0)).name();
                let job = record.summary().and_then(|summary| summary.key.as_ref());
                write!(f, "{state}, job {job:?}")
            }
        }
    }
}
