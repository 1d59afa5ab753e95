//! The moment at which a write has left this process, which comes before the store confirms it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

/// A write on a socket counts as handed over only while at most this many bytes are under way with it.
/// More may not have been sent and read by the time that either side notices this process's death.
pub(super) const MAX_BYTES_UNDER_WAY: usize = 64 * 1024;

/// Tells a write's author that the write is in the kernel's hands: on a socket, or in a journal.
#[derive(Clone, Default)]
pub struct HandOver(Arc<Notify>);

impl HandOver {
    pub fn complete(&self) {
        self.0.notify_one();
    }

    /// This never ends for a write that fails, or that is answered, before it has been handed over.
    pub async fn completed(&self) {
        self.0.notified().await;
    }
}

/// Shows when a client library has written a request to its socket, which the libraries do not say.
#[derive(Clone, Default)]
pub(super) struct Flushes(Arc<Notify>);

impl Flushes {
    pub fn watch<S>(&self, stream: S) -> WatchedStream<S> {
        WatchedStream {
            stream,
            flushes: self.clone(),
            has_unflushed_bytes: false,
        }
    }

    /// Runs `request`, and calls `on_written` once its bytes are on the socket.
    ///
    /// No other request may have unwritten bytes meanwhile, since a flush does not say whose it is.
    pub async fn run<T>(&self, request: impl Future<Output = T>, on_written: impl FnOnce()) -> T {
        let flushed = self.0.notified();
        let mut request = std::pin::pin!(request);
        tokio::select! {
            biased;
            reply = &mut request => return reply,
            () = flushed => on_written(),
        }
        request.await
    }
}

pub(super) struct WatchedStream<S> {
    stream: S,
    flushes: Flushes,
    /// The libraries also flush when they have written nothing.
    has_unflushed_bytes: bool,
}

impl<S: AsyncRead + Unpin> AsyncRead for WatchedStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for WatchedStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(cx, bytes))?;
        self.has_unflushed_bytes = true;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        if std::mem::take(&mut self.has_unflushed_bytes) {
            self.flushes.0.notify_waiters();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn a_request_is_written_only_once_its_last_byte_has_been_taken() {
        let (near, mut far) = duplex(4);
        let flushes = Flushes::default();
        let mut stream = flushes.watch(near);
        let request = async {
            stream.flush().await.unwrap();
            stream.write_all(b"12345678").await.unwrap();
            stream.flush().await.unwrap();
            stream.read_u8().await.unwrap()
        };
        let is_written = Cell::new(false);
        let mut running = Box::pin(flushes.run(request, || is_written.set(true)));

        assert_eq!((&mut running).now_or_never(), None);
        assert!(!is_written.get());
        far.read_u32().await.unwrap();
        assert_eq!((&mut running).now_or_never(), None);
        assert!(is_written.get());
        far.write_u8(7).await.unwrap();
        assert_eq!(running.await, 7);
    }
}
