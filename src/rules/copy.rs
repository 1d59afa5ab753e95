//! What `onceward store copy` may do, given what the two stores say of themselves.
//!
//! At most one store may ever serve a given set of keys, and nothing that has served is overwritten.
//! A move draws a number, and leaves it in both stores' markers. That number is how a later run knows
//! the one target to which a moved source may still be copied.

use std::sync::Arc;

use super::marker::Standing;

/// What is known of a store before anything is changed.
#[derive(Clone, Debug)]
pub struct Survey {
    /// One for each shard.
    pub standings: Vec<Standing>,
    pub has_rows: bool,
    /// Whether a proxy is seen to run on it.
    pub is_in_use: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plan {
    /// Close the source, and make the target the store to serve from.
    Move,
    /// Do that again, for a move that was cut off.
    Resume { copy: u64 },
    /// Leave the source as it is. The target serves only after `accept-loss`.
    Backup,
    /// This move is complete.
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CopyRefusal {
    #[error("one of the stores has a marker that this version does not know; upgrade onceward")]
    UnknownMarker,
    #[error("the source holds no rows; give the proxy's own --config or --store")]
    SourceEmpty,
    #[error("the source is itself the target of a copy that has not ended; run that copy again")]
    SourceIncomplete,
    #[error(
        "the source was moved to another store ({0}), and this target does not hold that move. \
         Copy from that store, or use --backup. If that store is gone or cannot be filled, run \
         `onceward store accept-loss --force` on the source"
    )]
    SourceMoved(Arc<str>),
    #[error(
        "a proxy of release 0.1.0 runs on the source, and would go on serving from it; stop it first"
    )]
    FirstReleaseRuns,
    #[error(
        "a proxy has served from the target, so it is never overwritten; \
         give a new folder, or a store or `prefix` that is not in use. To restore a backup, stop \
         the proxies and give them such a store. Run `store accept-loss` only after the copy, \
         since on an empty store it lets every retry run again"
    )]
    TargetHasServed,
    #[error(
        "the target holds a moved store that is about to be served from; \
         give a new folder, or a store or `prefix` that is not in use"
    )]
    TargetHoldsMove,
    #[error(
        "the source has lost data, and the target is a backup that may still have it; \
         copy to another place"
    )]
    TargetIsBetterBackup,
}

pub fn plan(source: &Survey, target: &Survey, wants_backup: bool) -> Result<Plan, CopyRefusal> {
    let is_unknown = |standing: &Standing| matches!(standing, Standing::Unknown(_));
    if source.any(is_unknown) || target.any(is_unknown) {
        return Err(CopyRefusal::UnknownMarker);
    }
    if source.any(|standing| matches!(standing, Standing::Filling { .. })) {
        return Err(CopyRefusal::SourceIncomplete);
    }
    if !source.has_rows {
        return Err(CopyRefusal::SourceEmpty);
    }
    if target.has_served() {
        return Err(CopyRefusal::TargetHasServed);
    }

    let is_backup = wants_backup || source.has_lost_data() || source.is_backup();
    if let Some((copy, _)) = source.moved()
        && target.is_target_of(copy)
    {
        if is_backup {
            return Err(CopyRefusal::TargetHoldsMove);
        }
        if target.all(|standing| *standing == Standing::Ready { copy }) {
            return Ok(Plan::Nothing);
        }
        return Ok(Plan::Resume { copy });
    }
    if target.any(|standing| matches!(standing, Standing::Ready { copy: 1.. })) {
        return Err(CopyRefusal::TargetHoldsMove);
    }
    if source.has_lost_data() && target.is_backup() {
        return Err(CopyRefusal::TargetIsBetterBackup);
    }
    if is_backup {
        return Ok(Plan::Backup);
    }
    if let Some((_, to)) = source.moved() {
        return Err(CopyRefusal::SourceMoved(to.clone()));
    }
    if source.is_in_use && source.is_unopened() {
        return Err(CopyRefusal::FirstReleaseRuns);
    }
    Ok(Plan::Move)
}

impl Survey {
    /// Whether neither a copy nor a proxy that knows markers has had the store.
    pub fn is_unopened(&self) -> bool {
        self.all(|standing| matches!(standing, Standing::Unmarked | Standing::Ready { copy: 0 }))
    }

    /// A store that was never opened can have rows only from the first release.
    fn has_served(&self) -> bool {
        let is_marked = self.any(|standing| {
            matches!(
                standing,
                Standing::Serving { .. } | Standing::Lost { .. } | Standing::Moved { .. }
            )
        });
        is_marked || (self.has_rows && self.is_unopened())
    }

    /// All shards are marked before any is opened or moved, and they share one epoch.
    fn has_lost_data(&self) -> bool {
        let is_marked_lost = self.any(|standing| matches!(standing, Standing::Lost { .. }));
        let has_emptied_shard = self.standings.contains(&Standing::Unmarked) && !self.is_unopened();
        let epochs = || self.standings.iter().filter_map(Standing::serving_epoch);
        is_marked_lost || has_emptied_shard || epochs().min() != epochs().max()
    }

    fn is_backup(&self) -> bool {
        self.standings.contains(&Standing::Backup)
    }

    fn moved(&self) -> Option<(u64, &Arc<str>)> {
        self.standings.iter().find_map(|standing| match standing {
            Standing::Moved { copy, to } => Some((*copy, to)),
            _ => None,
        })
    }

    fn is_target_of(&self, wanted: u64) -> bool {
        self.any(|standing| match standing {
            Standing::Filling { copy, .. } | Standing::Ready { copy } => *copy == wanted,
            _ => false,
        })
    }

    fn any(&self, holds: impl Fn(&Standing) -> bool) -> bool {
        self.standings.iter().any(holds)
    }

    fn all(&self, holds: impl Fn(&Standing) -> bool) -> bool {
        self.standings.iter().all(holds)
    }
}
