//! What really happened to each job and order. The checks hold the proxy's claims against it.

use std::collections::BTreeSet;

use bytes::Bytes;
use http::StatusCode;
use onceward::rules::id::Id;
use onceward::rules::time::Timestamp;

use crate::jobs::{Job, ORDERS};
use crate::network::{REPLICAS, Replica};
use crate::situations::Origin;

pub struct Truth {
    pub jobs: Vec<JobTruth>,
    pub orders: [OrderTruth; ORDERS],
    /// How often each observed request has reached the backend, by its number.
    pub observed_arrivals: Vec<u32>,
    pub replicas: [Replica; REPLICAS],
}

#[derive(Clone, Default)]
pub struct JobTruth {
    pub first_sent: Option<Timestamp>,
    /// The ids that instances have given it.
    pub ids: BTreeSet<Id>,
    pub arrivals: u32,
    pub at_work: bool,
    /// Whether it has been reported as a second payment.
    pub is_reported: bool,
    /// Whether an operator has asked for its delivery after it was skipped.
    pub is_forced: bool,
    /// Whether later events have had a reason to pass it.
    pub has_stepped_aside: bool,
    /// Whether its last turn at its order came while a checkout's outcome was unknown.
    pub passed_unknown_checkout: bool,
    pub round: Round,
    /// The executions of the last round that has ended and had any.
    pub earlier: Vec<Execution>,
}

/// The time for which a job's key must be remembered. A job is paid at most once in a round, and the
/// next round starts when the record of that execution rightly expires.
#[derive(Clone, Default)]
pub struct Round {
    pub number: u32,
    pub executions: Vec<Execution>,
    /// The last copy whose sender heard that it was executed.
    pub executed_from: Option<Origin>,
    /// When a sender first got a final answer.
    pub acknowledged: Option<Timestamp>,
}

#[derive(Clone)]
pub struct Execution {
    pub at: Timestamp,
    pub status: StatusCode,
    pub body: Bytes,
    /// The record that it ran under. Observed requests and deliveries do not tell the backend that.
    pub record: Option<Id>,
}

#[derive(Default)]
pub struct OrderTruth {
    /// How many protected requests are at work on it.
    pub at_work: u32,
    /// When a protected request last paid it.
    pub fulfilled: Option<Timestamp>,
    /// The checkout that last paid it, and when.
    pub checkout: Option<(Job, Timestamp)>,
    /// Whether any request has ever paid it, observed ones included.
    pub paid: bool,
}

impl Truth {
    pub fn new(jobs: usize) -> Self {
        Self {
            jobs: vec![JobTruth::default(); jobs],
            orders: Default::default(),
            observed_arrivals: Vec::new(),
            replicas: Default::default(),
        }
    }

    pub fn job(&mut self, job: Job) -> &mut JobTruth {
        &mut self.jobs[job.number]
    }

    /// The execution that counts in this round: the first success, or else the last decline.
    pub fn execution(&self, job: Job) -> Option<Execution> {
        let executions = &self.jobs[job.number].round.executions;
        let success = executions.iter().find(|one| one.status.is_success());
        success.or(executions.last()).cloned()
    }

    /// Whether the record `id` is the one that has to remember the job in this round.
    pub fn is_remembered_by(&self, job: Job, id: Id) -> bool {
        match self.execution(job).and_then(|execution| execution.record) {
            Some(record) => record == id,
            None => self.jobs[job.number].ids.contains(&id),
        }
    }

    pub fn ever_ran(&self, job: Job) -> bool {
        self.execution(job).is_some() || !self.jobs[job.number].earlier.is_empty()
    }

    /// Whether it is right that a checkout does not run, since its order has been paid.
    pub fn is_superseded(&self, job: Job) -> bool {
        !job.is_event() && job.pays && job.order.is_some_and(|order| self.orders[order].paid)
    }
}

impl JobTruth {
    pub fn start_next_round(&mut self) {
        if !self.round.executions.is_empty() {
            self.earlier = std::mem::take(&mut self.round.executions);
        }
        self.round = Round {
            number: self.round.number + 1,
            ..Round::default()
        };
    }
}
