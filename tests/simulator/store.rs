//! A store whose messages are lost, late and repeated, and whose unconfirmed writes a failover takes back.

use std::sync::Arc;

use onceward::rules::id::{Id, Kind};
use onceward::rules::time::Timestamp;
use onceward::store::{
    Cursor, Entry, Fault, HandOver, List, Page, Put, Repository, Result, Row, Store, Swap, Version,
};

use crate::rows::{Rows, Write};
use crate::world::{Bug, Process, World};

/// One process's connection to the store.
#[derive(Clone)]
pub struct SimStore(Arc<Process>);

pub fn repository(process: &Arc<Process>) -> Repository<SimStore> {
    Repository::new(SimStore(process.clone()), Arc::default(), process.clone())
}

impl Store for SimStore {
    async fn get(&self, id: Id) -> Result<Option<Row>> {
        self.read(|rows| rows.row(id)).await
    }

    async fn swap(&self, id: Id, expect: Option<Version>, put: Put) -> Result<Swap> {
        self.hop().await;
        let reply = receive(&self.0.world, Write { id, expect, put }).await;
        self.hop().await;
        reply
    }

    /// The write goes on in a task of the store's own, so a crash of its process cannot lose it.
    async fn swap_with_hand_over(
        &self,
        id: Id,
        expect: Option<Version>,
        put: Put,
        hand_over: &HandOver,
    ) -> Result<Swap> {
        let world = self.0.world.clone();
        if world.has_bug(Bug::HandOverTooSoon) {
            hand_over.complete();
            world.idle(0..300).await;
        }
        self.hop().await;
        if world.strikes(world.store_faults / 8.0) {
            return Err(Fault::Unavailable.because("not handed over"));
        }
        // A retry may well overtake it.
        let longest_journey_ms = if world.has_bug(Bug::SlowSave) {
            500
        } else {
            48
        };
        let reply = tokio::spawn(async move {
            world.idle(0..longest_journey_ms).await;
            receive(&world, Write { id, expect, put }).await
        });
        hand_over.complete();
        let reply = reply.await.unwrap();
        self.hop().await;
        let event = match reply {
            Ok(_) => "handed over, then confirmed",
            Err(_) => "handed over, then failed",
        };
        self.0.world.note(event, format_args!("{id:.18}"));
        reply
    }

    async fn due(&self, list: List, until: Timestamp, after: Option<Entry>) -> Result<Page> {
        let mut entries = self.read(|rows| listed(rows, list, until)).await?;
        entries.retain(|entry| Some(*entry) > after);
        Ok(Page {
            entries,
            next: None,
        })
    }

    async fn count(&self, list: List, until: Timestamp) -> Result<u64> {
        self.read(|rows| listed(rows, list, until).len() as u64)
            .await
    }

    async fn scan(&self, prefix: &[u8], _: Cursor) -> Result<(Vec<Id>, Option<Cursor>)> {
        let mut ids: Vec<Id> = self
            .read(|rows| rows.iter().map(|(id, _)| *id).collect())
            .await?;
        ids.retain(|id| id.as_bytes().starts_with(prefix));
        Ok((ids, None))
    }
}

impl SimStore {
    /// One message, in either direction.
    async fn hop(&self) {
        self.0.world.idle(0..12).await;
        self.0.awake().await;
    }

    async fn read<T>(&self, read: impl FnOnce(&Rows) -> T) -> Result<T> {
        let world = &self.0.world;
        self.0.awake().await;
        let value = read(&world.rows());
        self.hop().await;
        if world.strikes(world.store_faults / 2.0) {
            return Err(Fault::Unavailable.because("lost"));
        }
        Ok(value)
    }
}

fn listed(rows: &Rows, list: List, until: Timestamp) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (id, row) in rows.iter() {
        if let Some((listed_in, due)) = row.put.due
            && listed_in == list
            && due <= until
        {
            entries.push((due, *id));
        }
    }
    entries.sort_unstable();
    entries
}

#[derive(Clone, Copy)]
enum WriteFault {
    Refused,
    Lost,
    ReplyLost,
    Late,
    Repeated,
    Retried,
    Unreplicated,
}

/// Each fault, with its name in the trace.
const WRITE_FAULTS: [(WriteFault, &str); 7] = [
    (WriteFault::Refused, "refused"),
    (WriteFault::Lost, "lost"),
    (WriteFault::ReplyLost, "reply lost"),
    (WriteFault::Late, "late"),
    (WriteFault::Repeated, "repeated"),
    (WriteFault::Retried, "retried"),
    (WriteFault::Unreplicated, "unreplicated"),
];

/// What the store does with a write, and what its writer is told.
async fn receive(world: &Arc<World>, write: Write) -> Result<Swap> {
    if !world.strikes(world.store_faults) {
        return Ok(write.apply(world));
    }
    let (fault, name) = world.pick(&WRITE_FAULTS);
    world.note(name, format_args!("{write}"));
    match fault {
        WriteFault::Refused => return Err(Fault::Unavailable.because(name)),
        WriteFault::Lost => {}
        WriteFault::ReplyLost => drop(write.apply(world)),
        WriteFault::Late => apply_later(world.clone(), write),
        WriteFault::Repeated => {
            let swap = write.apply(world);
            apply_later(world.clone(), write);
            return Ok(swap);
        }
        WriteFault::Retried => {
            write.apply(world);
            world.idle(1..300).await;
            return Ok(write.apply(world));
        }
        WriteFault::Unreplicated => {
            let swap = apply_unreplicated(world.clone(), write);
            if swap != Swap::Applied || world.has_bug(Bug::TrustUnconfirmedWrite) {
                return Ok(swap);
            }
        }
    }
    world.idle(0..600).await;
    Err(Fault::Uncertain.because(name))
}

fn apply_later(world: Arc<World>, write: Write) {
    tokio::spawn(async move {
        let failovers = world.times("taken back");
        world.idle(1..3000).await;
        let swap = write.apply(&world);
        let is_record = write.id.kind() == Kind::Record;
        if is_record && swap == Swap::Applied && world.times("taken back") > failovers {
            world.note("outlived a failover", format_args!("{write}"));
        }
    });
}

/// The write is visible at once, and gone in a moment unless a later write has confirmed it.
fn apply_unreplicated(world: Arc<World>, write: Write) -> Swap {
    let before = world.rows().get(write.id).cloned();
    let swap = write.apply(&world);
    tokio::spawn(async move {
        world.idle(1..500).await;
        let mut rows = world.rows();
        // Addresses are compared, since a repeat of this write has equal bytes, and does confirm it.
        if let Some(row) = rows.row(write.id)
            && row.bytes.as_ptr() == write.put.row.bytes.as_ptr()
        {
            world.note("taken back", format_args!("{write}"));
            rows.set(write.id, before);
        }
    });
    swap
}
