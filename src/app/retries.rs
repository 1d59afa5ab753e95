//! `limits.retries_per_key`, in constant memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::config::Rate;
use crate::protocol::id::Id;
use crate::protocol::time::{Timestamp, millis};

const SLOTS: usize = 1 << 14;
const COUNT_BITS: u32 = 24;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;
const _: () = assert!((Rate::MAX_COUNT as u64) < COUNT_MASK - 1);

/// Each slot counts for the last key and period that used it. Another key in the slot starts the count afresh,
/// so it errs only towards letting requests through, and a key that is hammered keeps its slot.
pub struct Retries(Box<[AtomicU64]>);

impl Default for Retries {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| AtomicU64::new(0)).collect())
    }
}

impl Retries {
    /// A key that has come this often before is likely to come again.
    pub const HOT: u64 = 3;

    /// How many times the key has come before in this period.
    pub fn count(&self, id: Id, rate: Rate, now: Timestamp) -> u64 {
        let hash = u128::from_le_bytes(id.digest());
        let owner = ((hash >> 64) as u64).wrapping_add(now.0 / millis(rate.period)) << COUNT_BITS;
        let before = |slot: u64| if slot & !COUNT_MASK == owner { slot & COUNT_MASK } else { 0 };
        before(
            self.0[hash as usize % SLOTS].update(Relaxed, Relaxed, |slot| owner | (before(slot) + 1).min(COUNT_MASK)),
        )
    }
}
