//! Finished records that were just replayed, so that a storm of retries does not reach the store.

use std::time::Duration;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tokio::time::Instant;

use crate::protocol::id::Id;
use crate::protocol::record::Done;

/// How long an expiry, or an operator's release, may go unnoticed.
const FRESH_FOR: Duration = Duration::from_secs(1);
const CAPACITY_BYTES: u64 = 4 << 20;
const USUAL_BYTES: u64 = 1024;

pub struct Recent(Cache<Id, (Instant, Done), BySize>);

#[derive(Clone)]
struct BySize;

impl Weighter<Id, (Instant, Done)> for BySize {
    fn weight(&self, _: &Id, (_, done): &(Instant, Done)) -> u64 {
        let answer = done.answer.as_ref().map_or(0, |answer| answer.headers.size() + answer.body.len());
        (size_of::<(Id, Instant, Done)>() + answer) as u64
    }
}

impl Recent {
    pub fn new() -> Self {
        Self(Cache::with_weighter((CAPACITY_BYTES / USUAL_BYTES) as usize, CAPACITY_BYTES, BySize))
    }

    pub fn get(&self, id: Id) -> Option<Done> {
        self.0.get(&id).filter(|(until, _)| Instant::now() < *until).map(|(_, done)| done)
    }

    pub fn put(&self, id: Id, done: &Done) {
        self.0.insert(id, (Instant::now() + FRESH_FOR.min(done.lifetime / 10), done.clone()));
    }
}
