//! Runs the backend as if it were a process that can crash. The shop is its database, and survives.

use std::io;
use std::mem;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinHandle;

use super::serve;
use super::shop::Shop;
use crate::net::client::reachable_address;

const BACKLOG: u32 = 1024;

pub struct Backend {
    listen: SocketAddr,
    shop: Arc<Shop>,
    state: State,
}

enum State {
    Serving(JoinHandle<()>),
    /// The socket refuses connections, and keeps the port from being given to another.
    Crashed(TcpSocket),
    /// It is between the other two states, or a change between them has failed.
    Stopped,
}

impl Backend {
    pub fn start(listener: TcpListener) -> io::Result<Self> {
        let listen = listener.local_addr()?;
        let shop = Arc::new(Shop::default());
        let state = State::Serving(tokio::spawn(serve(listener, shop.clone())));
        Ok(Self {
            listen,
            shop,
            state,
        })
    }

    /// The address at which it is reached.
    pub fn address(&self) -> SocketAddr {
        reachable_address(self.listen)
    }

    /// Closes the listener and every connection, whatever they are in the middle of.
    pub async fn crash(&mut self) -> io::Result<()> {
        if let State::Serving(task) = mem::replace(&mut self.state, State::Stopped) {
            task.abort();
            // The listener is closed only once the task has ended. Its error says "cancelled".
            task.await.ok();
        }
        let socket = match self.listen {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(true)?;
        socket.bind(self.listen)?;
        self.state = State::Crashed(socket);
        Ok(())
    }

    /// Serves again after a crash.
    pub fn restart(&mut self) -> io::Result<()> {
        self.state = match mem::replace(&mut self.state, State::Stopped) {
            State::Crashed(socket) => {
                let listener = socket.listen(BACKLOG)?;
                State::Serving(tokio::spawn(serve(listener, self.shop.clone())))
            }
            other => other,
        };
        Ok(())
    }
}
