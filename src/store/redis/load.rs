//! Bounds what is under way to one server, so that every round trip stays within its time limit.

use std::ops::{AddAssign, SubAssign};

use super::call::{Call, Op};
use crate::store::hand_over;

/// Enough for a round trip every 0.3 ms to a server that is 20 ms away. Past it, batches grow.
const MAX_ROUND_TRIPS: usize = 64;

/// The most row bytes that are being written.
const MAX_BYTES: usize = 2 << 20;

/// The most rows that are being read. Any of them may hold a large answer.
const MAX_READS: usize = 64;
/// The replies of one round trip are all in memory at once.
const MAX_READS_PER_ROUND_TRIP: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    round_trips: usize,
    bytes: usize,
    reads: usize,
}

impl Load {
    /// How many of the first calls can share a further round trip, and what they would add. With
    /// nothing under way, the first call always can.
    pub fn room_for(self, calls: &[Call]) -> (usize, Self) {
        let mut added = Self {
            round_trips: 1,
            ..Self::default()
        };
        for (index, call) in calls.iter().enumerate() {
            let mut with_call = added;
            with_call += Self::of(&call.op);
            let is_alone = index == 0 && self.round_trips == 0;
            if !is_alone && !self.has_room_for(with_call) {
                return (index, added);
            }
            added = with_call;
        }
        (calls.len(), added)
    }

    pub fn allows_hand_over(self) -> bool {
        self.bytes <= hand_over::MAX_BYTES_UNDER_WAY
    }

    fn of(op: &Op) -> Self {
        Self {
            round_trips: 0,
            bytes: op.as_write().map_or(0, |write| write.put.row.bytes.len()),
            reads: usize::from(matches!(op, Op::Get(_))),
        }
    }

    fn has_room_for(mut self, more: Self) -> bool {
        if more.reads > MAX_READS_PER_ROUND_TRIP {
            return false;
        }
        self += more;
        self.round_trips <= MAX_ROUND_TRIPS && self.bytes <= MAX_BYTES && self.reads <= MAX_READS
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.round_trips += other.round_trips;
        self.bytes += other.bytes;
        self.reads += other.reads;
    }
}

impl SubAssign for Load {
    fn sub_assign(&mut self, other: Self) {
        self.round_trips -= other.round_trips;
        self.bytes -= other.bytes;
        self.reads -= other.reads;
    }
}
