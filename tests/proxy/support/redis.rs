//! A `redis-server` of the test's own. This file uses no other support file, so any test binary can include it.

use std::fs::{self, File};
use std::io;
use std::net::UdpSocket;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use redis::{Connection, FromRedisValue, RedisResult};
use tempfile::TempDir;
use tokio::net::TcpSocket;

const STARTUP: Duration = Duration::from_secs(60);

/// A loopback port that stays free while nothing listens on it, so that a server can come back on it.
pub struct Port {
    pub number: u16,
    /// Holding the UDP port of the same number keeps other tests off it, in any process.
    _reservation: UdpSocket,
}

impl Port {
    pub fn free() -> Port {
        loop {
            // Below the range from which the kernel picks ports for outgoing connections.
            let number = rand::random_range(12_000..32_000);
            if let Ok(reservation) = UdpSocket::bind(("127.0.0.1", number))
                && can_bind(number).is_ok()
            {
                return Port {
                    number,
                    _reservation: reservation,
                };
            }
        }
    }
}

/// It does not listen. A child process that another test is just starting would hold a copy of the
/// socket for a moment, and a listening one would keep the port's real server off it.
fn can_bind(port: u16) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(([127, 0, 0, 1], port).into())
}

/// Killed, and its files removed, when dropped.
pub struct RedisServer {
    program: &'static str,
    process: Child,
    port: Port,
    args: Vec<String>,
    folder: TempDir,
}

impl RedisServer {
    /// Starts a server that syncs every write. `args`, such as `["--appendonly", "no"]`, override that.
    pub fn start(args: &[&str]) -> RedisServer {
        RedisServer::start_program("redis-server", args)
    }

    /// Like `start`, for a program such as `valkey-server`.
    pub fn start_program(program: &'static str, args: &[&str]) -> RedisServer {
        let folder = TempDir::new().unwrap();
        let port = Port::free();
        let config = format!(
            "bind 127.0.0.1\nport {}\nsave \"\"\nappendonly yes\nappendfsync always\nrepl-diskless-sync-delay 0\n",
            port.number
        );
        fs::write(folder.path().join("redis.conf"), config).unwrap();
        let args: Vec<String> = args.iter().map(ToString::to_string).collect();
        let mut server = RedisServer {
            program,
            process: spawn(program, &folder, &args),
            port,
            args,
            folder,
        };
        server.wait_until_ready();
        server
    }

    pub fn port(&self) -> u16 {
        self.port.number
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    pub fn connect(&self) -> RedisResult<Connection> {
        let connection = redis::Client::open(self.url())?.get_connection_with_timeout(STARTUP)?;
        connection.set_read_timeout(Some(STARTUP))?;
        Ok(connection)
    }

    /// Sends a command whose words are separated by spaces.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: &str) -> T {
        match self.try_query(command) {
            Ok(reply) => reply,
            Err(error) => panic!("{command}: {error}"),
        }
    }

    #[track_caller]
    pub fn signal(&self, name: &str) {
        super::signal(self.process.id(), name);
    }

    pub fn run(&self, command: &str) {
        self.query::<()>(command);
    }

    /// Ends it as `kill -9` does. Its files stay for `restart`.
    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(self.program, &self.folder, &self.args);
        self.wait_until_ready();
    }

    /// The folder of its append-only file.
    pub fn data(&self) -> PathBuf {
        self.folder.path().join("appendonlydir")
    }

    fn try_query<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        redis::Cmd::new()
            .arg(command.split(' ').collect::<Vec<_>>())
            .query(&mut self.connect()?)
    }

    fn wait_until_ready(&mut self) {
        let started = Instant::now();
        while self
            .try_query::<()>("PING")
            .is_err_and(|error| error.code() != Some("NOAUTH"))
        {
            if self.process.try_wait().unwrap().is_some() || started.elapsed() > STARTUP {
                panic!(
                    "redis-server did not start:\n{}",
                    fs::read_to_string(self.folder.path().join("log")).unwrap()
                );
            }
            sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(program: &str, folder: &TempDir, args: &[String]) -> Child {
    let log = File::create(folder.path().join("log")).unwrap();
    Command::new(program)
        .arg(folder.path().join("redis.conf"))
        .args(args)
        .current_dir(folder.path())
        .stdin(Stdio::null())
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .unwrap_or_else(|_| panic!("{program} is not on the PATH; scripts/test installs it"))
}
