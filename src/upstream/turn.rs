//! Keeps the opening and closing of sockets out of the time that a payment waits.

use tokio::task::yield_now;

/// Returns once the thread has sent the calls to the store that are ready now. Only speed depends on it.
///
/// Opening or closing a socket takes tens of microseconds, which are free while a claim or a save is
/// on its way. A batch of calls waits one turn of the scheduler for more, and leaves in the next.
pub(super) async fn let_store_calls_leave() {
    yield_now().await;
    yield_now().await;
}
