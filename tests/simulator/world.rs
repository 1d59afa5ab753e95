//! What all parts of one history share: chance, time, the trace, and the lives of processes.

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use onceward::clock::Clock;
use onceward::config::Settings;
use onceward::rules::time::Timestamp;
use onceward::rules::turn::IfReached;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::clients::Clients;
use crate::configs::{self, Lifetimes, Rules};
use crate::expiry;
use crate::jobs::{self, Job};
use crate::network::Replica;
use crate::rows::Rows;
use crate::truth::Truth;

/// Classic mistakes, planted around the engine to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    LeaseTakeover,
    UnconditionalRelease,
    ResendWritten,
    NoTombstone,
    UnscopedKeys,
    SharedOrderLock,
    TrustUnconfirmedWrite,
    ForwardAfterSending,
    UnknownExpiresWithTtl,
    MoveExpiresWithTtl,
    ParkedEventExpires,
    VerdictWithoutVersion,
    GuardIgnored,
    GuardExpiresWithTtl,
    EarlierRulesIgnored,
    NoBarrier,
    TenantIgnored,
    FalseProof,
    LaggingLookup,
    SkipIgnored,
    SkippedEventDropped,
    PaymentIgnored,
    HandOverTooSoon,
    SlowSave,
}

const EPOCH: Timestamp = Timestamp(1_800_000_000_000);
/// Clocks are up to this far from true time.
pub const MAX_SKEW_MS: u64 = 150;
/// Each history draws its own rates, so that some are nearly calm and others have one kind of trouble.
const FAULT_RATES: [f64; 4] = [0.0, 0.05, 0.2, 0.5];

static PRINTS: LazyLock<bool> = LazyLock::new(|| std::env::var_os("ONCEWARD_TRACE").is_some());

pub struct World {
    pub bug: Option<Bug>,
    pub jobs: Vec<Job>,
    pub clients: Clients,
    /// Instances start under the first, and move among them all during storms.
    pub rules: Vec<Rules>,
    /// The config of the first rules. All that is not about naming is the same under the others.
    pub settings: Arc<Settings>,
    /// Whether a long quiet gap, in which rows expire, divides the history.
    pub has_gap: bool,
    pub lifetimes: Lifetimes,
    pub store_faults: f64,
    pub backend_faults: f64,
    pub has_outages: bool,
    pub if_reached: IfReached,
    /// Whether the answer to a checkout says which payment it has made.
    pub answers_name_payments: bool,
    /// Whether instances settle unknown outcomes in the background.
    pub has_settler: bool,
    rows: Mutex<Rows>,
    truth: Mutex<Truth>,
    log: Mutex<Log>,
    calm: AtomicBool,
    dice: Mutex<StdRng>,
    start: Instant,
}

#[derive(Default)]
pub struct Log {
    trace: DefaultHasher,
    pub seen: BTreeMap<&'static str, u64>,
    pub violations: Vec<String>,
}

pub fn pick<T: Copy>(dice: &mut StdRng, choices: &[T]) -> T {
    choices[dice.random_range(0..choices.len())]
}

impl World {
    pub fn new(seed: u64, bug: Option<Bug>) -> Arc<Self> {
        let mut dice = StdRng::seed_from_u64(seed);
        let jobs = jobs::generate(&mut dice);
        let has_gap = dice.random_bool(0.3);
        let lifetimes = if has_gap && dice.random_bool(0.8) {
            Lifetimes::short()
        } else {
            Lifetimes::long()
        };
        let rules = Rules::generate(&mut dice);
        let mut store_faults = pick(&mut dice, &FAULT_RATES) * 0.6;
        // Only a claim that is delayed past its own release shows this bug, which few histories have.
        if bug == Some(Bug::NoTombstone) {
            store_faults = 0.6;
        }
        Arc::new(Self {
            bug,
            clients: Clients::generate(&mut dice),
            settings: configs::settings(lifetimes, rules[0]),
            rules,
            truth: Mutex::new(Truth::new(jobs.len())),
            jobs,
            has_gap,
            lifetimes,
            store_faults,
            backend_faults: pick(&mut dice, &FAULT_RATES),
            has_settler: dice.random_bool(0.4),
            has_outages: dice.random_bool(0.3),
            if_reached: pick(&mut dice, &[IfReached::Deliver, IfReached::Skip]),
            answers_name_payments: dice.random_bool(0.7),
            rows: Mutex::default(),
            log: Mutex::default(),
            calm: false.into(),
            dice: Mutex::new(dice),
            start: Instant::now(),
        })
    }

    pub fn has_rule_changes(&self) -> bool {
        self.rules.len() > 1
    }

    pub fn has_bug(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    /// The store's rows, without those whose lifetime has ended.
    pub fn rows(&self) -> MutexGuard<'_, Rows> {
        let mut rows = self.rows.lock().unwrap();
        for (id, row) in rows.take_expired(self.now()) {
            expiry::row_expired(self, id, &row);
        }
        rows
    }

    pub fn truth(&self) -> MutexGuard<'_, Truth> {
        self.truth.lock().unwrap()
    }

    /// Outages end as soon as faults stop.
    pub fn replica(&self, number: usize) -> Replica {
        if self.is_calm() {
            return Replica::Up;
        }
        self.truth().replicas[number]
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    /// True time, which only the store, the backend and the checks know.
    pub fn now(&self) -> Timestamp {
        EPOCH + self.start.elapsed()
    }

    pub fn roll(&self, range: Range<u64>) -> u64 {
        self.dice.lock().unwrap().random_range(range)
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        pick(&mut self.dice.lock().unwrap(), choices)
    }

    pub fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.roll(range))
    }

    pub async fn idle(&self, millis: Range<u64>) {
        sleep(self.millis(millis)).await;
    }

    pub fn start_faults(&self) {
        self.calm.store(false, Relaxed);
    }

    pub fn stop_faults(&self) {
        self.calm.store(true, Relaxed);
    }

    pub fn is_calm(&self) -> bool {
        self.calm.load(Relaxed)
    }

    /// Whether a fault with this chance happens. None does while faults are stopped.
    pub fn strikes(&self, chance: f64) -> bool {
        !self.is_calm() && self.dice.lock().unwrap().random_bool(chance)
    }

    /// Adds an event to the trace. `detail` is formatted only if the trace is printed.
    pub fn note(&self, event: &'static str, detail: Arguments) {
        let at = self.start.elapsed();
        let mut log = self.log();
        event.hash(&mut log.trace);
        at.hash(&mut log.trace);
        *log.seen.entry(event).or_default() += 1;
        if *PRINTS {
            println!("{:>6} {event} {detail}", at.as_millis());
        }
    }

    pub fn times(&self, event: &str) -> u64 {
        self.log().seen.get(event).copied().unwrap_or_default()
    }

    pub fn violation(&self, text: String) {
        self.note("VIOLATION", format_args!("{text}"));
        self.log().violations.push(text);
    }

    pub fn trace(&self) -> u64 {
        self.log().trace.finish() ^ self.roll(0..u64::MAX)
    }
}

/// One process, from its start to its crash. Its tasks notice a crash or a pause only as they touch
/// the outside.
pub struct Process {
    pub world: Arc<World>,
    pub crashed: CancellationToken,
    paused_until: Mutex<Instant>,
    skew_ms: u64,
}

impl Process {
    pub fn new(world: &Arc<World>) -> Arc<Self> {
        Arc::new(Self {
            world: world.clone(),
            crashed: CancellationToken::new(),
            paused_until: Mutex::new(Instant::now()),
            skew_ms: world.roll(0..2 * MAX_SKEW_MS),
        })
    }

    pub fn crash(&self) {
        self.crashed.cancel();
    }

    pub fn has_crashed(&self) -> bool {
        self.crashed.is_cancelled()
    }

    pub fn pause(&self, length: Duration) {
        *self.paused_until.lock().unwrap() = Instant::now() + length;
    }

    /// Returns once the process is not paused, and never if it has crashed.
    pub async fn awake(&self) {
        loop {
            let until = *self.paused_until.lock().unwrap();
            if Instant::now() >= until {
                break;
            }
            sleep_until(until).await;
        }
        if self.has_crashed() {
            std::future::pending::<()>().await;
        }
    }
}

impl Clock for Process {
    fn now(&self) -> Timestamp {
        Timestamp(self.world.now().0 + self.skew_ms - MAX_SKEW_MS)
    }

    fn random(&self) -> u64 {
        self.world.roll(0..u64::MAX)
    }
}
