//! Notices a wave of retries, during which a key is read before it is claimed.
//!
//! A claim finds out in one round trip whether its key is new, but costs the proxy and the store far more
//! than a read does. When nearly all keys are known, as after an outage, reading first saves that.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// A wave is this many replays within `WINDOW`, which is 2,000 a second. At lower rates the saving is
/// not worth a second round trip for any new key.
const REPLAYS: u32 = 200;
const WINDOW: Duration = Duration::from_millis(100);

/// This many other outcomes among them end a wave.
const OTHERS: u32 = 10;

/// What one worker has seen of late.
#[derive(Default)]
pub struct Wave(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    first_replay: Option<Instant>,
    replays: u32,
    others: u32,
    lasts_until: Option<Instant>,
}

impl Wave {
    pub fn is_under_way(&self, now: Instant) -> bool {
        self.lock().lasts_until.is_some_and(|end| now < end)
    }

    pub fn note_replay(&self, now: Instant) {
        let mut counts = self.lock();
        let first = *counts.first_replay.get_or_insert(now);
        counts.replays += 1;
        if counts.replays == REPLAYS {
            *counts = Counts {
                lasts_until: (now < first + WINDOW).then(|| now + WINDOW),
                ..Counts::default()
            };
        }
    }

    pub fn note_other(&self) {
        let mut counts = self.lock();
        counts.others += 1;
        if counts.others == OTHERS {
            *counts = Counts::default();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Notes 1,000 requests, of which each `other_every` is no replay. Returns the time of the last.
    fn load(wave: &Wave, pause_us: u64, other_every: usize) -> Instant {
        let mut now = Instant::now();
        for number in 1..=1000 {
            now += Duration::from_micros(pause_us);
            match number % other_every {
                0 => wave.note_other(),
                _ => wave.note_replay(now),
            }
        }
        now
    }

    #[test]
    fn only_many_replays_among_few_others_are_a_wave() {
        for (pause_us, other_every, is_wave) in
            [(100, 50, true), (100, 10, false), (1000, 50, false)]
        {
            let wave = Wave::default();
            let now = load(&wave, pause_us, other_every);
            assert_eq!(wave.is_under_way(now), is_wave, "{pause_us} {other_every}");
        }
    }

    #[test]
    fn a_wave_ends_with_a_lull_or_with_new_keys() {
        let wave = Wave::default();
        let now = load(&wave, 100, usize::MAX);
        assert!(wave.is_under_way(now));
        assert!(!wave.is_under_way(now + WINDOW));
        for _ in 0..OTHERS {
            wave.note_other();
        }
        assert!(!wave.is_under_way(now));
    }
}
