//! Asks the Sentinels which server is the primary.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::address::Address;
use super::link::{Link, PROBE_TIMEOUT};
use crate::config::RedisServer;
use crate::store::{Fault, Result, StoreError};

/// What one Sentinel says about the primary.
struct Report {
    primary: Address,
    /// Rises with each failover, so the highest marks the newest report.
    config_epoch: u64,
    /// The server that this Sentinel is replacing, if it is running a failover.
    failing_over_from: Option<Address>,
}

/// Returns the primary of the newest configuration. A majority of the Sentinels must answer, so
/// that at least one of them knows of the last failover, and none may be replacing that primary.
pub async fn find_primary(sentinels: &[RedisServer], name: &str) -> Result<Address> {
    let answers = join_all(sentinels.iter().map(|sentinel| ask(sentinel, name))).await;
    let mut reports = Vec::new();
    let mut errors = Vec::new();
    for answer in answers {
        match answer {
            Ok(report) => reports.push(report),
            Err(error) => {
                tracing::debug!(%error, "a Sentinel gave no usable answer");
                errors.push(error);
            }
        }
    }

    if 2 * reports.len() <= sentinels.len() {
        return Err(no_majority(&errors));
    }
    let Some(newest) = reports.iter().max_by_key(|report| report.config_epoch) else {
        return Err(no_majority(&errors));
    };
    let primary = &newest.primary;
    for report in &reports {
        if report.failing_over_from.as_ref() == Some(primary) {
            return Err(failover_in_progress());
        }
    }
    tracing::debug!(%primary, epoch = newest.config_epoch, "the Sentinels name the primary");
    Ok(primary.clone())
}

async fn ask(sentinel: &RedisServer, name: &str) -> Result<Report> {
    let link = Link::open(sentinel, PROBE_TIMEOUT).await?;
    let mut get_address = redis::cmd("SENTINEL");
    get_address.arg("GET-MASTER-ADDR-BY-NAME").arg(name);
    let mut get_state = redis::cmd("SENTINEL");
    get_state.arg("MASTER").arg(name);

    // The address is read before and after the state, to be sure that the two belong together.
    let Some(address) = link.query::<Option<(String, u16)>>(&get_address).await? else {
        let origin = &sentinel.origin;
        return Err(Fault::Unfit.because(format!(
            "the Sentinel at {origin} knows no primary {name:?}; check `store.primary`"
        )));
    };
    let state = PrimaryState(link.query(&get_state).await?);
    let address_after: (String, u16) = link.query(&get_address).await?;
    if address_after != address {
        return Err(failover_in_progress());
    }

    Ok(Report {
        primary: Address::from(address),
        config_epoch: state.field("config-epoch").parse().unwrap_or_default(),
        failing_over_from: state.failing_over_from(),
    })
}

/// The reply to `SENTINEL MASTER`.
struct PrimaryState(HashMap<String, String>);

impl PrimaryState {
    fn field(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn failing_over_from(&self) -> Option<Address> {
        if !self.field("flags").contains("failover_in_progress") {
            return None;
        }
        // Until a failover ends, the state still describes the old primary.
        Some(Address {
            host: self.field("ip").to_owned(),
            port: self.field("port").parse().unwrap_or_default(),
        })
    }
}

/// Reports one of the Sentinels' errors, preferring one that the operator can fix.
fn no_majority(errors: &[StoreError]) -> StoreError {
    const MESSAGE: &str = "too few Sentinels answer";
    let fixable = errors.iter().find(|error| error.fault == Fault::Unfit);
    match fixable.or(errors.first()) {
        Some(error) => error.fault.because(format!("{MESSAGE}: {error}")),
        None => Fault::Unfit.because(MESSAGE),
    }
}

fn failover_in_progress() -> StoreError {
    Fault::Unavailable.because("the Sentinels are replacing the primary")
}
