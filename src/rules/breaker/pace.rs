//! Spaces requests out: with growing pauses while they fail, and with shrinking ones once they work.

use std::time::{Duration, Instant};

use super::{Hold, Signal, TRIAL_EVERY};

/// The pause after the second failure in a row. It doubles with each further one.
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// A streak ends this long after its last failure. That is well past its longest pause.
const STREAK_LASTS: Duration = Duration::from_mins(2);

/// A ramp starts with this gap, which is long enough for a balancer to answer with its error.
const FIRST_GAP: Duration = Duration::from_millis(100);
const LAST_GAP: Duration = Duration::from_millis(2);
/// A ramp whose gaps are not used ends after this long, since nobody is waiting.
const LONGEST_RAMP: Duration = Duration::from_secs(1);

/// Lets the requests that have waited out an outage go one by one, and ever faster.
///
/// If they all went at once and the outage were not quite over, every one of their keys would be spent.
#[derive(Clone, Copy)]
pub struct Ramp {
    /// When the next request may go.
    pub next: Instant,
    gap: Duration,
    ends: Instant,
}

impl Ramp {
    pub fn new(now: Instant) -> Self {
        Self {
            next: now,
            gap: FIRST_GAP,
            ends: now + LONGEST_RAMP,
        }
    }

    /// The ramp once a request has gone. `None` if it is over.
    pub fn after_one(self, now: Instant) -> Option<Self> {
        if self.gap <= LAST_GAP || now >= self.ends {
            return None;
        }
        Some(Self {
            next: now + self.gap,
            gap: self.gap * 3 / 4,
            ..self
        })
    }
}

/// The failures in a row of one server, route or client. One alone holds nothing back.
#[derive(Clone, Copy)]
pub struct Streak {
    pub last_failure: Instant,
    failures: u32,
    /// When the one request that is out was admitted.
    trial: Option<Instant>,
    ramp: Option<Ramp>,
}

impl Streak {
    pub fn new(now: Instant) -> Self {
        Self {
            last_failure: now,
            failures: 1,
            trial: None,
            ramp: None,
        }
    }

    pub fn at_most(mut self, failures: u32) -> Self {
        self.failures = self.failures.min(failures);
        self
    }

    pub fn is_recent(&self, now: Instant) -> bool {
        now < self.last_failure + STREAK_LASTS
    }

    fn is_repeated(&self) -> bool {
        self.failures > 1
    }

    pub fn check(&self, now: Instant) -> Result<(), Hold> {
        if self.trial.is_some_and(|trial| now < trial + TRIAL_EVERY) {
            return Err(Hold::BehindTrial);
        }
        let until = match self.ramp {
            Some(ramp) => ramp.next,
            None => self.last_failure + self.pause(),
        };
        if now < until {
            return Err(Hold::Paused { until });
        }
        Ok(())
    }

    fn pause(&self) -> Duration {
        let Some(doublings) = self.failures.checked_sub(2) else {
            return Duration::ZERO;
        };
        let factor = 2u32.saturating_pow(doublings);
        FIRST_PAUSE.saturating_mul(factor).min(TRIAL_EVERY)
    }

    /// The streak once a request has been let through. `None` if it is over.
    pub fn after_admitting(mut self, now: Instant) -> Option<Self> {
        if !self.is_recent(now) {
            return None;
        }
        if let Some(ramp) = self.ramp {
            self.ramp = Some(ramp.after_one(now)?);
        } else if self.is_repeated() {
            self.trial = Some(now);
        }
        Some(self)
    }

    /// The streak once the request that was `admitted` then has ended. `None` if it is over.
    pub fn after(mut self, admitted: Instant, signal: Signal, now: Instant) -> Option<Self> {
        if !self.is_recent(now) {
            return None;
        }
        self.trial.take_if(|trial| *trial == admitted);
        // A request that went before the last failure was known says nothing new.
        if admitted < self.last_failure {
            return Some(self);
        }
        match signal {
            Signal::Failed => Some(Self {
                failures: self.failures.saturating_add(1),
                ..Self::new(now)
            }),
            // One failure stays on the count, so that another during the ramp brings the pauses back.
            Signal::Answered if self.is_repeated() => Some(Self {
                ramp: Some(Ramp::new(now)),
                ..Self::new(self.last_failure)
            }),
            Signal::Answered if self.ramp.is_none() => None,
            _ => Some(self),
        }
    }
}
