//! Tests the `onceward` binary from outside, with real sockets, processes and stores.
//!
//! Those that need `redis-server` are ignored by default: run them with `--include-ignored`.

mod support;
