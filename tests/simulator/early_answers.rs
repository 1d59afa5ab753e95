//! The check that an answer which leaves before its save is confirmed is replayed all the same.

use onceward::engine::Outcome;
use onceward::rules::problem::Code;

use crate::clients::Clients;
use crate::jobs::Job;
use crate::world::World;

/// The job's round, if a sender has been given the backend's answer in it.
pub fn round_answered(world: &World, job: Job) -> Option<u32> {
    let mut truth = world.truth();
    let round = &truth.job(job).round;
    round.executed_from.map(|_| round.number)
}

/// While the store works, a retry that was sent after the answer is never told to wait or that nobody
/// knows. That holds through crashes and pauses, on any instance, and with no `wait`.
///
/// A client with several names may meet the claim of another of its retries, and is left out.
pub fn retry_is_replayed(world: &World, job: Job, answered_in: Option<u32>, outcome: &Outcome) {
    let has_one_name = world.clients == Clients::OwnApiKeys && world.rules.len() == 1;
    let is_after_answer = answered_in == Some(world.truth().job(job).round.number);
    if !is_after_answer || !has_one_name || world.store_faults > 0.0 {
        return;
    }
    world.note(
        "retries after its answer",
        format_args!("job {}", job.number),
    );
    if let Outcome::Refused(problem) = outcome
        && matches!(problem.code, Code::InProgress | Code::OutcomeUnknown)
    {
        let code = problem.code.name();
        world.violation(format!("{job:?} got {code} after its answer"));
    }
}
