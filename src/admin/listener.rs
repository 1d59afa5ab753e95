//! Serves the admin listener's paths: health checks, metrics, the console's files and its API.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};

use super::{Instance, api, files};
use crate::request::text::printable_json;
use crate::rules::capacity::Level;
use crate::telemetry::{Dropped, Gauge};
use crate::upstream::Body;

const MAX_HEAD_BYTES: usize = 64 * 1024;
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);

/// The console shows text that strangers wrote, so its page may load and call nothing but its own files.
const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self' data:; frame-ancestors 'none'; form-action 'none'; \
    base-uri 'none'";

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Past `max_connections`, the oldest is closed, so that idle ones cannot lock a health check out.
pub async fn listen(listener: TcpListener, instance: Arc<impl Instance>, max_connections: usize) {
    let mut connections = JoinSet::new();
    let mut by_age = VecDeque::<AbortHandle>::new();
    loop {
        let (socket, _) = crate::net::accept(&listener).await;
        while connections.try_join_next().is_some() {}
        by_age.retain(|connection| !connection.is_finished());
        if by_age.len() >= max_connections
            && let Some(oldest) = by_age.pop_front()
        {
            oldest.abort();
            connections.join_next().await;
        }
        let instance = instance.clone();
        let service = service_fn(move |request| {
            let instance = instance.clone();
            async move { Ok::<_, Infallible>(answer(&*instance, request).await) }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(socket), service);
        by_age.push_back(connections.spawn(connection));
    }
}

async fn answer(instance: &impl Instance, request: Request<Incoming>) -> Response<Body> {
    if request.uri().path().starts_with("/api/") {
        let (status, json) = api::answer(instance, request).await;
        let body = printable_json(&json.to_string()).into_owned();
        return response(status, JSON, body);
    }
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return response(StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n");
    }
    match request.uri().path() {
        "/readyz" if instance.status().draining => {
            response(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n")
        }
        // A later outage does not count. It hits every instance alike, and other traffic still flows.
        "/readyz" if !instance.status().has_reached_store => {
            let text = "the store has not been reached yet\n";
            response(StatusCode::SERVICE_UNAVAILABLE, TEXT, text)
        }
        "/healthz" | "/readyz" => response(StatusCode::OK, TEXT, "ok\n"),
        "/metrics" => metrics(instance).await,
        path => match files::find(path) {
            Some((media, text)) => response(StatusCode::OK, media, text),
            None => response(StatusCode::NOT_FOUND, TEXT, "not found\n"),
        },
    }
}

fn response(status: StatusCode, media: &'static str, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Body::from(body.into()));
    *response.status_mut() = status;
    for (name, value) in [
        (CONTENT_TYPE, media),
        (CONTENT_SECURITY_POLICY, SECURITY_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn metrics(instance: &impl Instance) -> Response<Body> {
    let status = instance.status();
    let is_full = status.store_room.level == Level::Full;
    let mut gauges = vec![
        Gauge {
            name: "store_up",
            help: "Whether the store answered its last probe, and takes new keys",
            value: (status.store_up && !is_full).into(),
        },
        Gauge {
            name: "store_full",
            help: "Whether the store refuses new keys and events for lack of room",
            value: is_full.into(),
        },
        Gauge {
            name: "store_lost",
            help: "Whether the store has lost data, and no operator has accepted that",
            value: status.store_lost.into(),
        },
        Gauge {
            name: "in_flight",
            help: "Protected requests and events being worked on",
            value: status.in_flight as u64,
        },
        Gauge {
            name: "requests_under_way",
            help: "Requests of every kind, until the last byte of their answer is sent",
            value: status.requests as u64,
        },
        Gauge {
            name: "connections",
            help: "Open connections of clients",
            value: status.connections as u64,
        },
        Gauge {
            name: "open_breakers",
            help: "Upstreams that get requests and have no server in service",
            value: status.open_breakers as u64,
        },
    ];
    if let Some(usage) = status.store_room.usage {
        gauges.push(Gauge {
            name: "store_used_bytes",
            help: "What the store holds, or its fullest node",
            value: usage.used_bytes,
        });
        gauges.push(Gauge {
            name: "store_limit_bytes",
            help: "What that store or node can hold",
            value: usage.limit_bytes,
        });
    }
    if status.store_up {
        gauges.extend(backlog_gauges(instance).await);
    }
    let dropped = Dropped {
        audit_lines: status.audit_lines_dropped,
        history_notes: instance.recorder().dropped(),
    };
    match instance.metrics().encode(&gauges, dropped) {
        Ok(text) => response(StatusCode::OK, PROMETHEUS, text),
        Err(_) => response(StatusCode::INTERNAL_SERVER_ERROR, TEXT, "no metrics\n"),
    }
}

/// These are left out while they cannot be counted, since a zero would end an alert that still holds.
async fn backlog_gauges(instance: &impl Instance) -> Vec<Gauge> {
    let settings = instance.settings();
    let attention = match instance.operator(&settings).attention().await {
        Ok(attention) => attention,
        Err(error) => {
            instance
                .repository()
                .log_error("count what is unsettled", &error);
            return Vec::new();
        }
    };
    let backlog = attention.backlog;
    vec![
        Gauge {
            name: "stored_errors",
            help: "Records whose stored answer is a 5xx",
            value: attention.stored_errors,
        },
        Gauge {
            name: "unknown_records",
            help: "Records whose outcome is unknown",
            value: backlog.unknown_records,
        },
        Gauge {
            name: "parked_events",
            help: "Events that wait for an operator",
            value: backlog.parked_events,
        },
        Gauge {
            name: "queued_events",
            help: "Events that wait for delivery",
            value: backlog.queued_events,
        },
        Gauge {
            name: "queue_age_seconds",
            help: "Age of the oldest queued event",
            value: backlog.queue_age_seconds,
        },
    ]
}
