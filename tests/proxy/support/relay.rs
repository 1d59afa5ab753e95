//! The network between a proxy and its Redis, with faults.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::{RUNTIME, RedisServer};

pub struct Relay {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    target: u16,
    silence: CancellationToken,
    lose_reply_when: Option<Box<dyn FnMut() -> bool + Send>>,
    delay: Option<Delay>,
    rewrite: Option<(&'static str, &'static str)>,
    reply_delay: Option<Delay>,
}

struct Delay {
    bytes: &'static [u8],
    /// How many commands with those bytes still pass.
    passing: usize,
    until: CancellationToken,
}

impl State {
    fn rewrite(&self, reply: &mut [u8]) {
        if let Some((from, to)) = self.rewrite
            && let Some(start) = memchr::memmem::find(reply, from.as_bytes())
        {
            reply[start..start + from.len()].copy_from_slice(to.as_bytes());
        }
    }
}

/// What `message` must wait for, if it is the one to be delayed.
fn delay_of(slot: &mut Option<Delay>, message: &[u8]) -> Option<CancellationToken> {
    let delay = slot.as_mut()?;
    memchr::memmem::find(message, delay.bytes)?;
    if delay.passing > 0 {
        delay.passing -= 1;
        return None;
    }
    Some(slot.take()?.until)
}

impl Relay {
    pub fn to(redis: &RedisServer) -> Relay {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let state = Arc::new(Mutex::new(State {
            target: redis.port(),
            ..State::default()
        }));
        Relay {
            address: listener.local_addr().unwrap(),
            task: RUNTIME.spawn(accept(listener, state.clone())),
            state,
        }
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// New connections go to `redis`, as after a change in DNS. Open ones stay where they are.
    pub fn point_at(&self, redis: &RedisServer) {
        self.state.lock().unwrap().target = redis.port();
    }

    /// Open connections stay open, but never carry a byte again. Nor do new ones, until `heal`.
    pub fn fall_silent(&self) {
        self.state.lock().unwrap().silence.cancel();
    }

    pub fn heal(&self) {
        self.state.lock().unwrap().silence = CancellationToken::new();
    }

    /// Closes a connection in place of the first reply that arrives while `condition` holds.
    pub fn lose_reply_when(&self, condition: impl FnMut() -> bool + Send + 'static) {
        self.state.lock().unwrap().lose_reply_when = Some(Box::new(condition));
    }

    /// Lets `passing` commands that contain `bytes` through, and delays the next until the result is cancelled.
    pub fn delay_command(&self, bytes: &'static [u8], passing: usize) -> CancellationToken {
        let until = CancellationToken::new();
        self.state.lock().unwrap().delay = Some(Delay {
            bytes,
            passing,
            until: until.clone(),
        });
        until
    }

    /// Replaces a text in replies with another of the same length, as a managed service's own proxy might.
    pub fn rewrite_replies(&self, from: &'static str, to: &'static str) {
        self.state.lock().unwrap().rewrite = Some((from, to));
    }

    /// Delays the next reply that contains `bytes`, until the result is cancelled.
    pub fn delay_reply(&self, bytes: &'static [u8]) -> CancellationToken {
        let until = CancellationToken::new();
        self.state.lock().unwrap().reply_delay = Some(Delay {
            bytes,
            passing: 0,
            until: until.clone(),
        });
        until
    }

    pub fn has_met_the_reply(&self) -> bool {
        self.state.lock().unwrap().reply_delay.is_none()
    }

    pub fn has_met_the_command(&self) -> bool {
        self.state.lock().unwrap().delay.is_none()
    }

    pub fn has_lost_the_reply(&self) -> bool {
        self.state.lock().unwrap().lose_reply_when.is_none()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    loop {
        connections.spawn(carry(listener.accept().await.unwrap().0, state.clone()));
    }
}

async fn carry(mut proxy: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    let (target, silence) = {
        let state = state.lock().unwrap();
        (state.target, state.silence.clone())
    };
    let mut redis = TcpStream::connect(("127.0.0.1", target)).await?;
    proxy.set_nodelay(true)?;
    redis.set_nodelay(true)?;
    let (mut command, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        tokio::select! {
            biased;
            () = silence.cancelled() => std::future::pending().await,
            read = proxy.read(&mut command) => match read? {
                0 => return Ok(()),
                length => {
                    let delay = delay_of(&mut state.lock().unwrap().delay, &command[..length]);
                    if let Some(until) = delay {
                        until.cancelled().await;
                    }
                    redis.write_all(&command[..length]).await?;
                }
            },
            read = redis.read(&mut reply) => {
                let length = read?;
                if length == 0 || state.lock().unwrap().lose_reply_when.take_if(|holds| holds()).is_some() {
                    return Ok(());
                }
                let delay = delay_of(&mut state.lock().unwrap().reply_delay, &reply[..length]);
                if let Some(until) = delay {
                    until.cancelled().await;
                }
                state.lock().unwrap().rewrite(&mut reply[..length]);
                proxy.write_all(&reply[..length]).await?;
            }
        }
    }
}
