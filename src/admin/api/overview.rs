//! The calls that say how things stand.

use serde_json::{Value, json};

use super::Operator;
use crate::admin::Instance;
use crate::rules::breaker::{ServerHealth, Trouble};
use crate::rules::capacity::Level;
use crate::rules::totals::Totals;
use crate::store::{Measured, StoreError};
use crate::telemetry::Minute;
use crate::upstream::UpstreamHealth;

const ACTIONS_SHOWN: usize = 20;

/// What waits in the store, and what this process has counted since it started.
pub async fn summary(instance: &impl Instance, operator: &Operator<'_>) -> Value {
    let mut summary = match operator.backlog().await {
        Ok(backlog) => {
            let mut summary = json!(backlog);
            // A store whose writes hang can still be counted.
            summary["store_up"] = instance.status().store_up.into();
            summary
        }
        Err(error) => {
            operator
                .repository
                .log_error("count what is unsettled", &error);
            json!({ "store_up": false })
        }
    };
    let metrics = instance.metrics();
    metrics.sample(operator.repository.now());
    summary["outcomes"] = json!(metrics.outcomes());
    summary["minutes"] = json!(metrics.minutes());
    summary
}

/// All that the console opens with. What the store cannot say is left out.
pub async fn overview(instance: &impl Instance, operator: &Operator<'_>) -> Value {
    let status = instance.status();
    let upstreams: Vec<Value> = instance.upstreams().iter().map(upstream).collect();
    let mut overview = json!({
        "store_up": status.store_up,
        "store_lost": status.store_lost,
        "store_room": room(status.store_room),
        "upstreams": upstreams,
    });
    match operator.attention().await {
        Ok(attention) => overview["attention"] = json!(attention),
        Err(error) => {
            operator
                .repository
                .log_error("count what is unsettled", &error);
            overview["store_up"] = false.into();
            return overview;
        }
    }
    if let Err(error) = add_history(&mut overview, instance, operator).await {
        operator.repository.log_error("read the history", &error);
    }
    overview
}

async fn add_history(
    overview: &mut Value,
    instance: &impl Instance,
    operator: &Operator<'_>,
) -> Result<(), StoreError> {
    overview["actions"] = json!(operator.latest_actions(ACTIONS_SHOWN).await?);
    let stored = instance
        .recorder()
        .totals(operator.repository, instance.metrics());
    overview["totals"] = totals(stored.await?);
    Ok(())
}

fn room(measured: Measured) -> Value {
    let level = match measured.level {
        Level::Ample => "ample",
        Level::Crowded => "crowded",
        Level::Full => "full",
    };
    json!({
        "level": level,
        "used_bytes": measured.usage.map(|usage| usage.used_bytes),
        "limit_bytes": measured.usage.map(|usage| usage.limit_bytes),
    })
}

fn totals(totals: Totals) -> Value {
    let minutes = totals.minutes.into_iter();
    let minutes: Vec<Minute> = minutes
        .map(|(start, counts)| Minute::new(start, counts))
        .collect();
    json!({
        "since": totals.since.map(|since| since.to_string()),
        "outcomes": totals.outcomes,
        "minutes": minutes,
    })
}

fn upstream(upstream: &UpstreamHealth) -> Value {
    let servers = &upstream.health.servers;
    let out = servers.iter().filter(|server| server.trouble.is_some());
    let breaker = match out.count() {
        // An upstream with no servers has names that do not resolve.
        count if count == servers.len() => "open",
        0 => "closed",
        _ => "partial",
    };
    json!({
        "name": upstream.name,
        "breaker": breaker,
        "slowed": upstream.health.slowed,
        "servers": servers.iter().map(server).collect::<Vec<_>>(),
    })
}

fn server(server: &ServerHealth) -> Value {
    let state = match server.trouble {
        None => "healthy",
        Some(Trouble::Refusing) => "refusing",
        Some(Trouble::Silent) => "silent",
        Some(Trouble::Failing) => "failing",
    };
    json!({
        "address": server.address.to_string(),
        "state": state,
        "busy": server.busy,
        "down_seconds": server.out_for.map(|time| time.as_secs()),
    })
}
