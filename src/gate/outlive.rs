//! Work that goes on when its caller stops waiting.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::gauge::Share;

/// Runs in the caller's task, which costs less than a task of its own, and moves to one only if it is dropped early.
pub struct Outlive<F: Future + Send + 'static>(Option<(Pin<Box<F>>, Share)>);

pub fn outlive<F: Future + Send + 'static>(work: F, share: Share) -> Outlive<F> {
    Outlive(Some((Box::pin(work), share)))
}

impl<F: Future + Send + 'static> Future for Outlive<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // Taken out while it runs, so that work that panicked is not resumed.
        let Some((mut work, share)) = self.0.take() else { return Poll::Pending };
        let poll = work.as_mut().poll(cx);
        self.0 = poll.is_pending().then_some((work, share));
        poll
    }
}

impl<F: Future + Send + 'static> Drop for Outlive<F> {
    fn drop(&mut self) {
        if let Some((work, share)) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move {
                work.await;
                drop(share);
            });
        }
    }
}
