//! The connections to one primary.
//!
//! One is enough while the server replies as soon as it has run a command. `WAIT` holds up all that
//! follows it on its connection, and Redis drops that if the client dies. So nothing is written to a
//! connection that may be blocked, and further ones are opened in its place.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::Instant;

use super::link::Link;
use crate::limiter::{Limiter, Permit};

/// Enough for 1,000 payments a second to a primary that is 5 ms away. Past it, batches grow.
const MAX_LINKS: usize = 16;

/// How many connections a process may have beyond the first of each thread to each primary. They
/// come out of the descriptors that `rules::descriptors` sets aside for the process.
const MAX_EXTRA_LINKS: usize = 24;

/// How long an extra connection may go unused before it is closed.
const MAX_IDLE: Duration = Duration::from_mins(1);

static EXTRA_LINKS: LazyLock<Arc<Limiter>> = LazyLock::new(|| {
    let limiter = Limiter::default();
    limiter.set_limit(MAX_EXTRA_LINKS);
    Arc::new(limiter)
});

pub struct Links(Vec<Pooled>);

struct Pooled {
    link: Arc<Link>,
    is_blocked: bool,
    last_used: Instant,
    /// The first connection needs none.
    permit: Option<Permit>,
}

impl Links {
    pub fn new(first: Link) -> Self {
        let mut links = Self(Vec::new());
        links.add(first, None);
        links
    }

    pub fn add(&mut self, link: Link, permit: Option<Permit>) {
        self.0.push(Pooled {
            link: Arc::new(link),
            is_blocked: false,
            last_used: Instant::now(),
            permit,
        });
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Link>> {
        self.0.iter().map(|pooled| &pooled.link)
    }

    /// The first connection that is not blocked. With `blocks`, it is blocked until `unblock`.
    pub fn pick(&mut self, blocks: bool) -> Option<Arc<Link>> {
        let pooled = self.0.iter_mut().find(|pooled| !pooled.is_blocked)?;
        pooled.is_blocked = blocks;
        pooled.last_used = Instant::now();
        Some(pooled.link.clone())
    }

    pub fn unblock(&mut self, link: &Arc<Link>) {
        for pooled in &mut self.0 {
            if Arc::ptr_eq(&pooled.link, link) {
                pooled.is_blocked = false;
            }
        }
    }

    /// Leave to open one more connection, if the next call would find none and the limits allow it.
    pub fn permit_to_grow(&self) -> Option<Permit> {
        let are_all_blocked = self.0.iter().all(|pooled| pooled.is_blocked);
        if !are_all_blocked || self.0.len() >= MAX_LINKS {
            return None;
        }
        EXTRA_LINKS.try_acquire(1)
    }

    pub fn drop_idle(&mut self) {
        self.0.retain(|pooled| {
            pooled.permit.is_none() || pooled.is_blocked || pooled.last_used.elapsed() < MAX_IDLE
        });
    }
}
