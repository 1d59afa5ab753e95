//! One history: a storm of faults, then calm, then a clean-up after which nothing may be left.
//!
//! Some histories start with another storm and a long quiet gap, in which rows expire.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use onceward::rules::time::DAY;
use onceward::rules::turn::IfReached;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::clients::Clients;
use crate::fleet::Fleet;
use crate::operators::SimOperator;
use crate::senders::{self, Heard};
use crate::world::{Bug, World};
use crate::{checks, expiry, network, payments};

const STORM: Duration = Duration::from_secs(7);
/// Past the longest pause, the latest message and `give_up`.
const CALM: Duration = Duration::from_secs(7);
/// Past the delivery worker's slowest round.
const CLEAN_UP: Duration = Duration::from_secs(150);
/// Past the time between two of a delivery worker's searches for guards to prolong.
const GUARD_SEARCH: Duration = Duration::from_secs(75);

#[derive(Default)]
pub struct Report {
    pub violations: Vec<String>,
    pub trace: u64,
    /// How often each kind of thing happened.
    pub seen: BTreeMap<&'static str, u64>,
}

impl Report {
    pub fn add(&mut self, other: &Self) {
        for (event, count) in &other.seen {
            *self.seen.entry(event).or_default() += count;
        }
    }
}

pub fn simulate(seed: u64, bug: Option<Bug>) -> Report {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(async {
        let world = World::new(seed, bug);
        world.note("jobs", format_args!("{:#?}", world.jobs));
        world.note("clients", format_args!("{:?}", world.clients));
        world.note("if_reached", format_args!("{:?}", world.if_reached));
        world.note("rules", format_args!("{:#?}", world.rules));
        History::new(&world).play().await;
        let trace = world.trace();
        let log = std::mem::take(&mut *world.log());
        Report {
            violations: log.violations,
            trace,
            seen: log.seen,
        }
    })
}

struct History {
    world: Arc<World>,
    fleet: Fleet,
    prompt_operator: Arc<SimOperator>,
    slow_operator: Arc<SimOperator>,
    /// The slow operator's verdicts that have yet to be applied.
    old_verdicts: JoinSet<()>,
}

impl History {
    fn new(world: &Arc<World>) -> Self {
        Self {
            world: world.clone(),
            fleet: Fleet::start(world, world.rules[0]),
            prompt_operator: SimOperator::new(world),
            slow_operator: SimOperator::new(world),
            old_verdicts: JoinSet::new(),
        }
    }

    async fn play(mut self) {
        if self.world.has_gap {
            self.storm(self.world.millis(500..5000)).await;
            self.quiet_gap().await;
        }
        self.storm(STORM).await;
        sleep(CALM).await;
        checks::acknowledged_events_are_safe(&self.world);
        checks::everything_is_settled_or_listed(&self.world, &self.prompt_operator).await;

        for job in self.world.jobs.clone() {
            // The job before this one may have expired and been queued afresh, which keeps its order busy.
            self.clean_up().await;
            if senders::send(&self.fleet, job).await == Heard::NothingFinal {
                let violation = format!("{job:?} has no answer in the end");
                self.world.violation(violation);
            }
        }
        checks::queues_kept_their_order(&self.world);
        payments::skipped_events_are_listed(&self.world, &self.prompt_operator).await;
        payments::second_payments_are_reported(&self.world, &self.prompt_operator).await;
    }

    async fn storm(&mut self, length: Duration) {
        let world = self.world.clone();
        world.start_faults();
        for &job in &world.jobs {
            for _ in 0..world.roll(1..4) {
                tokio::spawn(senders::keep_sending(self.fleet.clone(), job));
            }
        }
        tokio::spawn(self.fleet.clone().suffer_bad_luck());
        if world.has_outages {
            tokio::spawn(network::suffer_outages(world.clone()));
        }
        if world.has_rule_changes() {
            tokio::spawn(self.fleet.clone().change_rules());
        }

        let end = Instant::now() + length;
        while Instant::now() < end {
            world.idle(100..1000).await;
            checks::acknowledged_events_are_safe(&world);
            if world.strikes(0.15) {
                self.let_slow_operator_look();
            }
            if world.if_reached == IfReached::Skip && world.strikes(0.05) {
                self.prompt_operator.redeliver_skipped().await;
            }
            if world.strikes(0.05) {
                self.prompt_operator.erase_some().await;
            }
            if world.strikes(0.3) {
                self.prompt_operator.settle_promptly().await;
            }
        }
        world.stop_faults();
    }

    /// No instance runs during the gap. So nobody tidies up before rows expire, and days cost no polls.
    async fn quiet_gap(&mut self) {
        let world = &self.world;
        let gap = gap_length(world);
        // Only a running instance can prolong the guard of a record whose owner was lost.
        if world.clients == Clients::Rotating && gap > GUARD_SEARCH {
            sleep(GUARD_SEARCH).await;
        }
        self.fleet.crash_all();
        sleep(gap).await;
        checks::acknowledged_events_are_safe(world);
        expiry::old_keys_are_free(world);
        self.fleet = Fleet::start(world, world.pick(&world.rules));
    }

    async fn clean_up(&mut self) {
        let world = self.world.clone();
        let end = Instant::now() + CLEAN_UP;
        if checks::unfinished(&world).is_some() {
            self.let_slow_operator_look();
        }
        while let Some(left) = checks::unfinished(&world) {
            if Instant::now() >= end {
                world.violation(format!("stuck: {left}"));
            }
            if !world.log().violations.is_empty() {
                break;
            }
            self.prompt_operator.settle_promptly().await;
            for &job in &world.jobs {
                // A sender never repeats an event that was acknowledged.
                let acknowledged = world.truth().job(job).round.acknowledged;
                if acknowledged.is_none() {
                    senders::send(&self.fleet, job).await;
                }
            }
            sleep(Duration::from_secs(1)).await;
        }
        std::mem::take(&mut self.old_verdicts).join_all().await;
    }

    fn let_slow_operator_look(&mut self) {
        let operator = self.slow_operator.clone();
        self.old_verdicts.spawn(operator.settle_slowly());
    }
}

/// Gaps end near one of the lifetimes, so that rows expire in the next storm too, or far past it.
fn gap_length(world: &World) -> Duration {
    match world.roll(0..6) {
        // The short `ttl` ends about now.
        0 => world.millis(10_000..20_000),
        // The short `ttl` has ended, and the short retention has not.
        1 => world.millis(20_000..45_000),
        // The short retention ends about now.
        2 => world.millis(45_000..65_000),
        // Tombstones and reservations end about now.
        3 => world.millis(290_000..315_000),
        // Every `ttl` has ended, and unknown records must still be there.
        4 => 29 * DAY,
        _ => 31 * DAY,
    }
}
