//! Reports one request in the audit trail, the metrics, the history and its trace.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hex::FromHex;
use http::{HeaderMap, StatusCode};

use super::state::Worker;
use crate::engine::{Outcome, OutcomeSink};
use crate::history::Recorder;
use crate::request::text::excerpt;
use crate::rules::details::ClientTag;
use crate::rules::id::Id;
use crate::rules::time::Timestamp;
use crate::rules::timeline::{Actor, REFUSAL_BYTES, Step};
use crate::rules::work::Work;
use crate::store::Store;
use crate::telemetry::trace::{Ending, Span, TRACEPARENT};
use crate::telemetry::{Label, Line, Meter, Tally};

/// Gathers facts as a request goes through the pipeline, and reports them when it is closed.
#[derive(Clone)]
pub struct RequestLog {
    pub record: Option<Id>,
    pub client: Option<ClientTag>,
    /// How long an event's webhook keeps a copy of what it has sent to the backend.
    pub archive: Option<Duration>,
    /// `None` until the request is known to be protected.
    work: Option<Work>,
    actor: Actor,
    /// Places its step, so that a double click comes after the click that it waited for.
    began: Timestamp,
    is_indexed: bool,
    /// The start of an answer by which the backend did not take an event.
    refusal: Option<String>,
    tally: Tally,
    started: Instant,
    trace: Option<[u8; 16]>,
    span: Option<Span>,
    worker: Arc<Worker>,
    meter: Arc<Meter>,
}

impl RequestLog {
    /// The request counts as passed through, until it is given an outcome.
    pub fn start(worker: &Arc<Worker>, meter: &Arc<Meter>) -> Self {
        Self {
            record: None,
            client: None,
            archive: None,
            work: None,
            actor: Actor::Client,
            began: Timestamp::default(),
            is_indexed: false,
            refusal: None,
            tally: Tally::Did(Label::Passed),
            started: Instant::now(),
            trace: None,
            span: None,
            worker: worker.clone(),
            meter: meter.clone(),
        }
    }

    /// Takes the trace's id from W3C's `traceparent`, where it is the second field.
    pub fn follow_trace(&mut self, headers: &HeaderMap) {
        let Some(header) = headers.get(TRACEPARENT) else {
            return;
        };
        let id = header.as_bytes().split(|byte| *byte == b'-').nth(1);
        self.trace = FromHex::from_hex(id.unwrap_or_default()).ok();
    }

    pub fn set_span(&mut self, span: Span) {
        self.trace = Some(span.trace_id());
        self.span = Some(span);
    }

    /// Notes what a client or a webhook's sender has asked for, before it is run.
    pub fn arrived(&mut self, id: Id, work: Work) {
        if work.event().is_some() {
            self.actor = Actor::Sender;
        }
        self.began = work.summary().claimed;
        self.work = Some(work);
        self.index_early(id);
    }

    /// Notes the stored work that the proxy itself has taken up.
    pub fn resumed(&mut self, id: Id, work: Work, actor: Actor) {
        self.record = Some(id);
        self.client = work.summary().client;
        self.work = Some(work);
        self.actor = actor;
        self.began = self.worker.engine.repository.now();
    }

    pub fn did(&mut self, outcome: &Outcome) {
        self.tally = Tally::Did(Label::of(outcome));
        if self.work.as_ref().and_then(Work::event).is_some() {
            self.refusal = refusal(outcome);
        }
    }

    /// Notes the outcome that the request would have had, if its rule were enforced.
    pub fn would(&mut self, outcome: &Outcome) {
        self.tally = Tally::Would(Label::of(outcome));
    }

    pub fn close(self, status: Option<StatusCode>) {
        // Traffic that passes through is counted, and no more.
        if self.tally == Tally::Did(Label::Passed) {
            self.meter.count(self.tally, None);
            return;
        }
        if let Some(span) = &self.span {
            span.end(Ending {
                tally: self.tally,
                record: self.record,
                status,
            });
        }
        self.write(status, Some(self.started.elapsed()));
    }

    /// Reports a record that was settled in the background. No request waited for that.
    pub fn close_settled(mut self, label: Label) {
        self.tally = Tally::Did(label);
        self.write(None, None);
    }

    fn write(&self, status: Option<StatusCode>, duration: Option<Duration>) {
        self.meter.count(self.tally, duration);
        if let Some(status) = status {
            self.meter.count_response(self.tally, status);
        }
        let outcome = self.tally.name();
        let status = status.map(|status| status.as_u16());
        self.worker.process.audit.write(&Line {
            client: self.client,
            status,
            duration,
            ..self.line(&outcome)
        });
        self.keep_what_was_sent();
        self.note_step(&outcome, status);
    }

    fn line<'a>(&'a self, outcome: &'a str) -> Line<'a> {
        let mut line = Line {
            outcome,
            route: Some(&self.meter.route),
            record: self.record,
            trace: self.trace,
            ..Line::default()
        };
        if let Some(work) = &self.work {
            let summary = work.summary();
            line.order = summary.named_order().map(|order| order.name.as_str());
            line.event_type = summary.event_type.as_deref();
            if work.event().is_some() {
                line.event = summary.key.as_deref();
            }
        }
        line
    }

    /// An unknown outcome is archived too, since it may be settled with nobody here to see it.
    fn keep_what_was_sent(&self) {
        let (Some(id), Some(work)) = (self.record, &self.work) else {
            return;
        };
        match self.tally {
            Tally::Did(Label::Executed) if !self.is_indexed => {
                self.recorder().note_values(id, work.summary());
            }
            Tally::Did(Label::Executed) => {}
            Tally::Did(Label::Unknown) => self.recorder().note_unknown(id, work.summary()),
            _ => return,
        }
        if let (Some(event), Some(lifetime)) = (work.event(), self.archive) {
            self.recorder().archive(id, event, lifetime);
        }
    }

    fn note_step(&self, outcome: &str, status: Option<u16>) {
        let Some(work) = &self.work else {
            return;
        };
        if !Recorder::has_timeline(work) {
            return;
        }
        let has_run = matches!(
            self.tally,
            Tally::Did(Label::Executed | Label::Unknown | Label::LookedUp)
        );
        // Anyone can have requests refused, and a crowded store keeps nothing of those.
        if self.actor == Actor::Client && !has_run && self.is_store_crowded() {
            return;
        }
        let step = Step {
            status,
            route: Some(self.meter.route.clone()),
            event_type: work.summary().event_type.clone(),
            refusal: self.refusal.clone(),
            ..Step::new(self.began, self.actor.clone(), outcome, self.record)
        };
        self.recorder().note_step(work, step);
    }

    /// Lists the record under its values before it runs, so that it is found even if this process
    /// dies with it. A crowded store waits to see that it is not refused.
    fn index_early(&mut self, id: Id) {
        let Some(work) = &self.work else {
            return;
        };
        let summary = work.summary();
        let has_values = !summary.keep.is_empty() || summary.order.is_some();
        if has_values && self.is_store_crowded() {
            return;
        }
        self.recorder().note_values(id, summary);
        self.is_indexed = true;
    }

    fn is_store_crowded(&self) -> bool {
        self.worker.engine.repository.store.is_crowded()
    }

    fn recorder(&self) -> &Recorder {
        &self.worker.process.recorder
    }
}

fn refusal(outcome: &Outcome) -> Option<String> {
    let response = outcome.response()?;
    if response.status().is_success() {
        return None;
    }
    let body = response.body().whole()?;
    (!body.is_empty()).then(|| excerpt(body, REFUSAL_BYTES))
}

impl OutcomeSink for RequestLog {
    fn set_record(&mut self, id: Id) {
        if self.record != Some(id) {
            self.index_early(id);
        }
        self.record = Some(id);
    }

    fn span(&self) -> Option<Span> {
        self.span.clone()
    }

    fn report_second_payment(&self) {
        let process = &self.worker.process;
        if let Some(metrics) = &process.metrics {
            metrics.second_payments.inc();
        }
        process.audit.write(&self.line("second_payment"));
        self.note_step("second_payment", None);
    }

    /// No client gets this outcome, so the status is the backend's.
    fn report(mut self, outcome: &Outcome) {
        self.did(outcome);
        self.close(outcome.response().map(|response| response.status()));
    }
}
