//! Keeps this proxy's entry in the store's list of running proxies, and keeps other services out.
//!
//! A proxy that starts calls `check` and then `join`. It calls `renew` while it runs, and `leave`
//! when it stops. `rules::fleet` makes the decisions.

use std::time::Duration;

use super::{Fault, Repository, Result, Store, StoreError, Written};
use crate::config::Settings;
use crate::rules::fleet::{Admission, Fleet, LEASE, Service};
use crate::rules::id::Id;
use crate::rules::time::format_duration;

/// How long proxies get to renew their leases after an outage. Each tries once a second.
const RENEWAL_GRACE: Duration = Duration::from_secs(5);

pub struct Membership {
    instance: u64,
}

/// When a proxy that has joined writes its entry again.
#[derive(Clone, Copy, PartialEq, Eq)]
enum When {
    Due,
    Now,
}

impl Membership {
    pub fn new(instance: u64) -> Self {
        Self { instance }
    }

    /// Fails if proxies of another service run on the store. It writes nothing.
    pub async fn check<S: Store>(
        &self,
        repository: &Repository<S>,
        settings: &Settings,
    ) -> Result<()> {
        let service = service_of(settings);
        let mut has_waited = false;
        loop {
            let fleet = repository
                .read::<Fleet>(Id::FLEET)
                .await?
                .value_or_default();
            match fleet.admit(self.instance, &service, repository.now()) {
                Admission::Refuse(other) => return Err(refusal(&other)),
                Admission::AdmitUnlessRenewed if !has_waited => {
                    tracing::info!("waiting to see whether the store's earlier proxies still run");
                    tokio::time::sleep(RENEWAL_GRACE).await;
                    has_waited = true;
                }
                Admission::Admit | Admission::AdmitUnlessRenewed => return Ok(()),
            }
        }
    }

    /// Adds the entry of a proxy that is starting. The write is conditional on the list that admitted
    /// it, so of two services that start together only one gets in.
    pub async fn join<S: Store>(
        &self,
        repository: &Repository<S>,
        settings: &Settings,
    ) -> Result<()> {
        let service = service_of(settings);
        loop {
            let found = repository.read::<Fleet>(Id::FLEET).await?;
            let fleet = found.value_or_default();
            if let Admission::Refuse(other) = fleet.admit(self.instance, &service, repository.now())
            {
                return Err(refusal(&other));
            }
            let fleet = fleet.with(self.instance, &service, repository.now());
            if let Written::As(_) = repository.write(Id::FLEET, found.version(), &fleet).await? {
                return Ok(());
            }
        }
    }

    /// Writes the entry of a proxy that has joined, if that is due. Such a proxy is never refused,
    /// even if a reload has changed its upstreams: it is still the service that it was.
    pub async fn renew<S: Store>(
        &self,
        repository: &Repository<S>,
        settings: &Settings,
    ) -> Result<()> {
        self.write_entry(repository, settings, When::Due).await
    }

    /// Writes the entry at once. That encrypts the row under the first secret, so that an older one
    /// can be retired.
    pub async fn rewrite<S: Store>(
        &self,
        repository: &Repository<S>,
        settings: &Settings,
    ) -> Result<()> {
        self.write_entry(repository, settings, When::Now).await
    }

    async fn write_entry<S: Store>(
        &self,
        repository: &Repository<S>,
        settings: &Settings,
        when: When,
    ) -> Result<()> {
        let service = service_of(settings);
        let found = repository.read::<Fleet>(Id::FLEET).await?;
        let update = repository.update(Id::FLEET, found, |found| {
            let fleet = found.value_or_default();
            let now = repository.now();
            if when == When::Due && !fleet.needs_renewal(self.instance, &service, now) {
                return None;
            }
            Some(fleet.with(self.instance, &service, now))
        });
        update.await?;
        Ok(())
    }

    pub async fn leave<S: Store>(&self, repository: &Repository<S>) -> Result<()> {
        let found = repository.read::<Fleet>(Id::FLEET).await?;
        let update = repository.update(Id::FLEET, found, |found| {
            Some(found.value()?.clone().without(self.instance))
        });
        update.await?;
        Ok(())
    }
}

fn service_of(settings: &Settings) -> Service {
    let urls = settings.targets().flat_map(|target| &target.urls);
    let mut upstreams: Vec<String> = urls
        .map(|url| url.to_string().to_ascii_lowercase())
        .collect();
    upstreams.sort();
    upstreams.dedup();
    Service {
        name: settings.store.service.clone(),
        upstreams,
    }
}

/// A prefix comes last, since the same service would lose all its keys under a new one.
fn refusal(other: &Service) -> StoreError {
    let upstreams = other.upstreams.join(", ");
    let fix = match &other.name {
        Some(name) => format!("set `store.service` to {name:?}, as that proxy does"),
        None => "give it a name in `store.service`".to_owned(),
    };
    let lease = format_duration(LEASE);
    Fault::Unfit.because(format!(
        "this store is in use by a proxy for {upstreams}, which seems to be of another service. \
         If this is the same service at a new address, {fix}. \
         Only if it is a different service, such as staging beside live, give it a `store.prefix` of its own. \
         A proxy that was killed counts as running for up to {lease}"
    ))
}
