//! The promise to protected jobs, as checks. The backend checks for doubles and overlaps itself, as
//! they happen. `observe` and `expiry` hold the checks on their subjects.

use std::time::Duration;

use onceward::engine::Outcome;
use onceward::operator::{Filter, View};
use onceward::rules::id::Kind;
use onceward::rules::problem::Code;
use onceward::rules::record::Record;

use crate::jobs::{Job, Route};
use crate::operators::SimOperator;
use crate::rows::Value;
use crate::senders::Heard;
use crate::truth::JobTruth;
use crate::world::{MAX_SKEW_MS, World};
use crate::{clients, expiry, payments};

fn protected_jobs(world: &World) -> impl Iterator<Item = Job> {
    world.jobs.iter().copied().filter(|job| !job.observed)
}

/// Every answer is that of the job's own execution.
pub fn answer_is_the_jobs_own(world: &World, job: Job, outcome: &Outcome) -> Heard {
    let body = match outcome {
        Outcome::Executed(response) => response.body().whole(),
        Outcome::Replayed(Some(answer))
        | Outcome::LookedUp(answer)
        | Outcome::Overruled { stored: answer, .. } => Some(&answer.body),
        Outcome::Replayed(None)
        | Outcome::Queued
        | Outcome::Parked
        | Outcome::Skipped
        | Outcome::Stopped => None,
        Outcome::Refused(problem)
            if matches!(problem.code, Code::CredentialsChanged | Code::KeyReused) =>
        {
            refusal_has_a_reason(world, job, problem.code);
            return Heard::TurnedAway;
        }
        Outcome::Released(_)
        | Outcome::Unknown(_)
        | Outcome::Late
        | Outcome::OutdatedRules
        | Outcome::Pinged
        | Outcome::Refused(_) => return Heard::NothingFinal,
    };
    let mut truth = world.truth();
    if matches!(outcome, Outcome::Stopped) && !truth.is_superseded(job) {
        world.violation(format!("{job:?} was stopped, but its order is not paid"));
    }
    if let Some(body) = body {
        // The record may have expired while its answer was on the way.
        let job_truth = truth.job(job);
        let mut candidates = job_truth.round.executions.iter().chain(&job_truth.earlier);
        if !candidates.any(|own| own.body == body) {
            world.violation(format!("{job:?} got an answer not its own: {body:?}"));
        }
    }
    Heard::FinalAnswer
}

/// Clients with their own API keys never meet, and a change of `per_path` or `ignore` refuses nobody.
fn refusal_has_a_reason(world: &World, job: Job, code: Code) {
    let is_unclear = code == Code::CredentialsChanged && clients::retry_may_be_unclear(world, job);
    if !is_unclear && clients::rival(world, job).is_none() {
        world.violation(format!("{job:?} got {} for no reason", code.name()));
    }
}

/// Holds at every moment.
pub fn acknowledged_events_are_safe(world: &World) {
    for job in protected_jobs(world).filter(Job::is_event) {
        let rows = world.rows();
        let mut truth = world.truth();
        if truth.job(job).round.acknowledged.is_none() {
            continue;
        }
        if truth.execution(job).is_some() {
            continue;
        }
        let record = rows.record(job.event_id(world));
        if record.is_none_or(|record| record.event().is_none_or(|event| event.body != job.body())) {
            world.violation(format!(
                "{job:?} was acknowledged, but is neither processed nor stored"
            ));
        }
    }
}

/// Holds once faults have stopped and deadlines have passed.
pub async fn everything_is_settled_or_listed(world: &World, operator: &SimOperator) {
    // A claim has no owner left to release it after a crash, or when a copy of one that was refused
    // lands after a failover. A real connection would end with its primary, but the safety checks
    // face that harsher store all the same.
    let orphaned = world.times("crash") + world.times("outlived a failover") > 0;
    // A settler may change a record meanwhile, but only from listed to done or free.
    let filter = Filter::default();
    let operator = operator.operator();
    let listed = operator.list(Kind::Record, &filter).await.unwrap();

    for job in protected_jobs(world).filter(|job| !job.is_event()) {
        let ids = world.truth().job(job).ids.clone();
        let mut is_listed = false;
        let mut is_remembered = false;
        for id in ids {
            let view = listed.iter().find(|view| view.id == id);
            let is_unknown = view.is_some_and(|view| is_unknown_record_of(view, job));
            let is_done = matches!(world.rows().record(id), Some(Record::Done(_)));
            is_listed |= is_unknown;
            is_remembered |= (is_done || is_unknown) && world.truth().is_remembered_by(job, id);
        }
        let execution = world.truth().execution(job);
        if clients::is_last_execution(world, job, execution.as_ref()) && !is_remembered {
            world.violation(format!("{job:?} ran, but is neither done nor listed"));
        }
        let never_sent = world.truth().job(job).arrivals == 0;
        if is_listed && never_sent && !orphaned && job.route != Route::Resend {
            world.violation(format!("{job:?} is stranded: never sent, yet unknown"));
        }
    }
}

fn is_unknown_record_of(view: &View, job: Job) -> bool {
    let key = view.request.as_ref().map(|request| &request.key);
    view.state == "unknown" && key == Some(&job.number.to_string())
}

/// Describes something that operators, delivery workers and retries have yet to finish.
pub fn unfinished(world: &World) -> Option<String> {
    for &job in &world.jobs {
        if payments::is_skipped(world, job) {
            continue;
        }
        let has_lost_its_key =
            clients::rival(world, job).is_some_and(|rival| keeps_its_key(world, rival));
        let truth = world.truth();
        if !truth.ever_ran(job) && !truth.is_superseded(job) && !has_lost_its_key {
            return Some(format!("{job:?} never ran"));
        }
    }
    for (id, row) in world.rows().iter() {
        let value = Value::of(*id, &row.put.row);
        let is_unfinished = match &value {
            Value::Record(Record::Done(_) | Record::Skipped(_)) => false,
            Value::Record(_) => row.put.due.is_some(),
            Value::Order(order) => expiry::is_in_use(order),
            Value::Guard(_) | Value::AboutStore | Value::History => false,
        };
        if is_unfinished {
            return Some(format!("{value:?}"));
        }
    }
    None
}

/// Whether a request has run, or counts as done. An event that pays an order also settles its unknown
/// checkout, even one that never reached the backend.
fn keeps_its_key(world: &World, job: Job) -> bool {
    let rows = world.rows();
    let mut truth = world.truth();
    if truth.ever_ran(job) {
        return true;
    }
    if !truth.is_superseded(job) {
        return false;
    }
    truth.job(job).ids.iter().any(|id| match rows.record(*id) {
        Some(Record::Done(done)) => done.answer.is_none() && done.moves == job.order_id(),
        _ => false,
    })
}

/// Checks an event that is skipped, and notes one that may be passed from now on.
pub fn event_is_written(world: &World, before: Option<&Record>, after: &Record) {
    let Some(event) = after.event() else {
        return;
    };
    let job = Job::of_body(world, &event.body);
    if let Record::Reserved { .. } = after {
        world.truth().job(job).passed_unknown_checkout = false;
    }
    if let Record::Skipped(skipped) = after {
        payments::skip_has_a_reason(world, job, skipped.is_guess);
    }
    let latest_clock = world.now() + Duration::from_millis(MAX_SKEW_MS);
    let is_aside = |record: &Record| match &*record.at(latest_clock) {
        Record::Unknown(_) | Record::Skipped(_) => true,
        Record::Queued(queued) => queued.refusals >= 3,
        _ => false,
    };
    if is_aside(after) || before.is_some_and(is_aside) {
        world.truth().job(job).has_stepped_aside = true;
    }
}

/// An event that was acknowledged before another of its order was first sent is delivered before it,
/// unless it has stepped aside.
pub fn queues_kept_their_order(world: &World) {
    let truth = world.truth();
    let queued: Vec<Job> = protected_jobs(world)
        .filter(|job| job.route == Route::Queue && job.order.is_some())
        .collect();
    for early in &queued {
        for late in &queued {
            let early_truth = &truth.jobs[early.number];
            let late_truth = &truth.jobs[late.number];
            if early.order == late.order && overtook(late_truth, early_truth) {
                world.violation(format!("{late:?} overtook {early:?}"));
            }
        }
    }
}

/// An event's place counts from its first copy in any round. If its record expires before a worker
/// has taken it off its queue, the next copy keeps the place that the first one had.
fn overtook(late: &JobTruth, early: &JobTruth) -> bool {
    let (Some(acknowledged), Some(sent)) = (early.round.acknowledged, late.first_sent) else {
        return false;
    };
    let Some(first) = early.round.executions.first() else {
        return false;
    };
    let Some(second) = late.round.executions.first() else {
        return false;
    };
    let had_leave = early.has_stepped_aside || late.is_forced;
    acknowledged < sent && second.at <= first.at && !had_leave
}
