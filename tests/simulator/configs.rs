//! The configs that instances serve under. They differ in their lifetimes, and in their rules for keys.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use onceward::config::{Settings, Sources};
use onceward::rules::time::{DAY, format_duration};
use rand::RngExt;
use rand::rngs::StdRng;

use crate::world::pick;

/// Nothing is ever sent to these addresses.
const CONFIG: &str = r#"
    client = { scope = [SCOPE] }
    orders = { states = ["paid"], retention = "RETENTION" }
    queue = { backoff = "200ms", max_backoff = "1s", retry_for = "6s", concurrency = 3 }

    [upstream]
    url = ["http://127.0.0.1:9", "http://127.0.0.2:9"]
    timeout = "1s"
    give_up = "4s"
    concurrency = 3
    not_sent = { "header:Upstream-Connect" = "-" }

    [defaults]
    wait = "1s"
    ttl = "TTL"
    key = "KEY"
    per_path = PER_PATH
    ignore = [IGNORE]

    [[route]]
    path = "/hold/{customer}"
    order = { id = "json:/order", to = "paid", payment = "header:X-Payment" }

    [[route]]
    path = "/lookup/{customer}"
    order = { id = "json:/order", to = "paid", payment = "header:X-Payment" }
    lookup = LOOKUP
    wait = "0s"

    [[route]]
    path = "/resend/{customer}"
    order = { id = "json:/order", to = "paid", payment = "header:X-Payment" }
    on_unknown = "retry"

    [[webhook]]
    path = "/hook"
    provider = "custom"
    unsigned = true
    id = "json:/id"
    wait = "1s"
    ttl = "TTL"
    order = { id = "json:/order", to = "paid", if_reached = "deliver" }
    lookup = LOOKUP

    [[webhook]]
    path = "/skipping-hook"
    provider = "custom"
    unsigned = true
    id = "json:/id"
    wait = "1s"
    ttl = "TTL"
    order = { id = "json:/order", by = "json:/type", to.paid = "paid", if_reached = "skip" }
    lookup = LOOKUP
"#;

const LOOKUP: &str = r#"{ path = "/{json:/job}", unique = true, absent = 404, release_after = "4s", headers.X-Key = "k" }"#;

/// Parsing a config takes longer than a whole history, so all histories share the results.
static PARSED: Mutex<BTreeMap<(Lifetimes, Rules), Arc<Settings>>> = Mutex::new(BTreeMap::new());

/// How long done records and orders are to be remembered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lifetimes {
    pub ttl: Duration,
    pub retention: Duration,
}

impl Lifetimes {
    /// The `ttl` outlasts every pause and late message, as a real one does by far.
    pub fn short() -> Self {
        Self {
            ttl: Duration::from_secs(20),
            retention: Duration::from_secs(60),
        }
    }

    pub fn long() -> Self {
        Self {
            ttl: DAY,
            retention: 90 * DAY,
        }
    }
}

/// The settings that decide what a request's id and fingerprint are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rules {
    pub per_path: bool,
    pub ignores_note: bool,
    pub has_tenant_in_scope: bool,
    pub has_key_in_body: bool,
}

impl Rules {
    /// The rules that one history uses. Its instances start under the first, and each of the others is
    /// one setting away from the one before.
    pub fn generate(dice: &mut StdRng) -> Vec<Self> {
        let mut rules = Self {
            per_path: dice.random(),
            ignores_note: dice.random(),
            has_tenant_in_scope: dice.random(),
            has_key_in_body: dice.random(),
        };
        let mut all = vec![rules];
        for _ in 0..pick(dice, &[0, 0, 0, 1, 2, 3]) {
            let setting = match dice.random_range(0..4) {
                0 => &mut rules.per_path,
                1 => &mut rules.ignores_note,
                2 => &mut rules.has_tenant_in_scope,
                _ => &mut rules.has_key_in_body,
            };
            *setting = !*setting;
            all.push(rules);
        }
        all
    }

    /// Whether a retry that was first sent under `other` must be replayed under these, and not refused.
    pub fn replays_from(self, other: Self) -> bool {
        self.has_tenant_in_scope == other.has_tenant_in_scope
            && self.has_key_in_body == other.has_key_in_body
    }

    /// The events in the trace for an instance that moves from these rules to `next`.
    pub fn changes(self, next: Self) -> Vec<&'static str> {
        let mut changes = Vec::new();
        if self.per_path != next.per_path {
            changes.push("`per_path` changes");
        }
        if self.ignores_note != next.ignores_note {
            changes.push("`ignore` changes");
        }
        if self.has_tenant_in_scope != next.has_tenant_in_scope {
            changes.push("`scope` changes");
        }
        if self.has_key_in_body != next.has_key_in_body {
            changes.push("`key` changes");
        }
        changes
    }
}

pub fn settings(lifetimes: Lifetimes, rules: Rules) -> Arc<Settings> {
    let mut parsed = PARSED.lock().unwrap();
    let entry = parsed.entry((lifetimes, rules));
    entry.or_insert_with(|| parse(lifetimes, rules)).clone()
}

fn parse(lifetimes: Lifetimes, rules: Rules) -> Arc<Settings> {
    let key = if rules.has_key_in_body {
        "json:/reference"
    } else {
        "header:Idempotency-Key"
    };
    let scope = if rules.has_tenant_in_scope {
        r#""header:X-Tenant-Id""#
    } else {
        ""
    };
    let ignore = if rules.ignores_note {
        r#""json:/note""#
    } else {
        ""
    };
    let config = CONFIG
        .replace("LOOKUP", LOOKUP)
        .replace("TTL", &format_duration(lifetimes.ttl))
        .replace("RETENTION", &format_duration(lifetimes.retention))
        .replace("KEY", key)
        .replace("PER_PATH", &rules.per_path.to_string())
        .replace("SCOPE", scope)
        .replace("IGNORE", ignore);
    Arc::new(Sources::default().parse(&config).unwrap())
}
