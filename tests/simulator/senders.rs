//! Clients and webhook senders, who repeat a job until they have an answer.

use std::time::Duration;

use onceward::engine::Outcome;
use onceward::telemetry::Label;
use tokio::time::timeout;

use crate::fleet::{Fleet, Instance, TraceSink};
use crate::jobs::Job;
use crate::situations::Origin;
use crate::{checks, clients, early_answers, observe, situations};

/// How long a sender waits for a protected request.
const PATIENCE: Duration = Duration::from_secs(3);

/// Whether a sender has a reason to send its job again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Heard {
    FinalAnswer,
    /// The proxy cannot tell this request from another. These senders go on trying all the same.
    TurnedAway,
    NothingFinal,
}

/// Retries until it has an answer, and now and then after that. It ends when faults stop.
pub async fn keep_sending(fleet: Fleet, job: Job) {
    let world = &fleet.world;
    world.idle(0..1500).await;
    while !world.is_calm() {
        let heard = send(&fleet, job).await;
        if heard == Heard::FinalAnswer && !world.strikes(0.3) {
            return;
        }
        let longest_pause = world.pick(&[1, 200, 200, 2500]);
        world.idle(0..longest_pause).await;
    }
}

/// Sends a job once, to any instance.
pub async fn send(fleet: &Fleet, job: Job) -> Heard {
    let world = &fleet.world;
    let round = {
        let mut truth = world.truth();
        let job_truth = truth.job(job);
        job_truth.first_sent.get_or_insert(world.now());
        job_truth.round.number
    };
    let instance = fleet.any_instance();
    let patience = if world.strikes(0.15) {
        world.millis(0..400)
    } else if job.observed {
        // An observed request has a limit of its own, and passing that is a violation.
        Duration::MAX
    } else {
        PATIENCE
    };
    let Ok(heard) = timeout(patience, call(&instance, job)).await else {
        world.note("hangs up", format_args!("job {}", job.number));
        return Heard::NothingFinal;
    };

    // An answer from a round that has ended meanwhile promises nothing about the new one.
    let mut truth = world.truth();
    let current = &mut truth.job(job).round;
    if heard == Heard::FinalAnswer && current.number == round {
        current.acknowledged.get_or_insert(world.now());
    }
    heard
}

/// Handles one request as the proxy does: if it meets newer rules, it is run once more under those.
async fn call(instance: &Instance, job: Job) -> Heard {
    let world = &instance.process.world;
    let api_key = clients::choose_api_key(world);
    let mut sink = TraceSink {
        world: world.clone(),
        job,
    };
    let answered_in = early_answers::round_answered(world, job);
    let mut has_refreshed = false;
    loop {
        let config = instance.config().await;
        let attempt = job.attempt(world, &config, api_key, instance.engine.repository.now());
        if job.observed {
            return observe::call(instance, attempt, &sink).await;
        }
        let outcome = instance.engine.run(attempt, &mut sink).await;
        if matches!(outcome, Outcome::OutdatedRules) && !has_refreshed {
            world.note("meets newer rules", format_args!("job {}", job.number));
            instance.refresh_rules().await;
            has_refreshed = true;
            continue;
        }
        let origin = Origin {
            api_key,
            rules: config.rules,
        };
        let label = Label::of(&outcome).name();
        world.note(label, format_args!("job {} {origin:?}", job.number));
        early_answers::retry_is_replayed(world, job, answered_in, &outcome);
        situations::note(world, job, origin, &outcome);
        return checks::answer_is_the_jobs_own(world, job, &outcome);
    }
}
