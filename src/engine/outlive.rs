//! Work that goes on when its caller stops waiting.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::Outcome;
use super::run::Step;
use crate::limiter::Permit;
use crate::rules::id::Id;
use crate::telemetry::trace::{self, Span};

/// Hears the outcome of work that no client is waiting for.
pub trait OutcomeSink: Clone + Send + Sync + 'static {
    /// Hears that the request's outcome is that of another record than its own.
    fn set_record(&mut self, _id: Id) {}

    /// Hears that the event is about a further payment of its order. It may not have been sent yet.
    fn report_second_payment(&self);

    /// The span that the work belongs to, if it is traced.
    fn span(&self) -> Option<Span> {
        None
    }

    fn report(self, outcome: &Outcome);
}

/// Runs work in its caller's task, and moves it to a task of its own if the caller drops it.
///
/// Spawning a task for every request would do the same, at a cost that nearly none of them needs to pay.
pub(super) struct Outlive<'a, F, K>
where
    F: Future<Output = Step> + Send + 'static,
    K: OutcomeSink,
{
    unfinished: Option<Unfinished<F>>,
    sink: &'a K,
}

struct Unfinished<F> {
    work: Pin<Box<F>>,
    /// Held until the work ends, so that shutdown waits for it.
    permit: Permit,
}

impl<'a, F, K> Outlive<'a, F, K>
where
    F: Future<Output = Step> + Send + 'static,
    K: OutcomeSink,
{
    pub(super) fn new(work: Pin<Box<F>>, permit: Permit, sink: &'a K) -> Self {
        Self {
            unfinished: Some(Unfinished { work, permit }),
            sink,
        }
    }
}

impl<F, K> Future for Outlive<'_, F, K>
where
    F: Future<Output = Step> + Send + 'static,
    K: OutcomeSink,
{
    type Output = Step;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Step> {
        // The work is taken out while it runs, so that work that has panicked is not resumed.
        let Some(mut unfinished) = self.unfinished.take() else {
            return Poll::Pending;
        };
        let poll = unfinished.work.as_mut().poll(cx);
        if poll.is_pending() {
            self.unfinished = Some(unfinished);
        }
        poll
    }
}

impl<F, K> Drop for Outlive<'_, F, K>
where
    F: Future<Output = Step> + Send + 'static,
    K: OutcomeSink,
{
    fn drop(&mut self) {
        let Some(Unfinished { work, permit }) = self.unfinished.take() else {
            return;
        };
        // There is no runtime only while the process is ending.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };
        let sink = self.sink.clone();
        runtime.spawn(async move {
            if let Step::Finished(outcome) = trace::within(sink.span(), work).await {
                sink.report(&outcome);
            }
            drop(permit);
        });
    }
}
