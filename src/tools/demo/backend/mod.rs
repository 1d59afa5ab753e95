//! A deliberately naive shop: every request to charge charges, and every webhook ships.

mod fields;
mod process;
mod shop;
mod switches;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderValue, LOCATION};
use http::{Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub use self::process::Backend;
use self::shop::Shop;
use self::switches::Switches;
use crate::net;

const MAX_CONNECTIONS: usize = 4096;

/// How much of a body is kept. The rest is read and dropped.
const MAX_BODY_BYTES: usize = 64 * 1024;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

type Answer = Response<Full<Bytes>>;

/// Serves until its task is aborted, which also ends every connection.
async fn serve(listener: TcpListener, shop: Arc<Shop>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() == MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let (stream, _) = net::accept(&listener).await;
        let shop = shop.clone();
        connections.spawn(async move { serve_connection(&shop, stream).await });
    }
}

/// Serves one connection to its end. Errors are ignored: clients that hang up and answers that are
/// dropped are what this backend is for.
async fn serve_connection(shop: &Shop, stream: TcpStream) {
    stream.set_nodelay(true).ok();
    let service = service_fn(|request| handle(shop, request));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .serve_connection(TokioIo::new(stream), service);
    connection.await.ok();
}

/// Answers one request. An error closes the connection without an answer.
async fn handle(shop: &Shop, request: Request<Incoming>) -> io::Result<Answer> {
    let (head, body) = request.into_parts();
    let body = timeout(BODY_TIMEOUT, read_start(body)).await??;
    let query = head.uri.query().unwrap_or_default().as_bytes();
    match (head.method, head.uri.path()) {
        (Method::POST, "/v1/charges") => {
            let tenant = fields::from_header(&head.headers, "x-tenant-id");
            run_with_switches(query, StatusCode::CREATED, || shop.charge(&body, tenant)).await
        }
        (_, "/v1/charges/") => redirect_to_charges(&head.uri),
        (Method::POST, "/hooks/stripe") => {
            run_with_switches(query, StatusCode::OK, || shop.ship()).await
        }
        (Method::GET, "/v1/charges") => {
            let charges = match fields::from_form(query, "reference") {
                Some(reference) => shop.find_charges(&reference),
                None => shop.list_charges(),
            };
            Ok(json_answer(StatusCode::OK, &charges))
        }
        (Method::GET, "/v1/shipments") => Ok(json_answer(StatusCode::OK, &shop.count_shipments())),
        _ => {
            let message = "No such endpoint. Try POST or GET /v1/charges";
            Ok(error_answer(StatusCode::NOT_FOUND, message))
        }
    }
}

/// Runs `action` and answers with its result, unless the query's switches ask for a failure.
async fn run_with_switches(
    query: &[u8],
    success_status: StatusCode,
    action: impl FnOnce() -> Value,
) -> io::Result<Answer> {
    let switches = match Switches::parse(query) {
        Ok(switches) => switches,
        Err(error) => return Ok(error_answer(StatusCode::BAD_REQUEST, &error.to_string())),
    };
    // Only a 4xx stops the action. Every other failure comes after it, which is what makes a retry
    // dangerous.
    let result = match switches.fail_with {
        Some(status) if status.is_client_error() => Value::Null,
        _ => action(),
    };
    if let Some(delay) = switches.delay {
        sleep(delay).await;
    }
    if switches.drop_connection {
        return Err(io::ErrorKind::ConnectionAborted.into());
    }
    if let Some(status) = switches.fail_with {
        return Ok(error_answer(status, "Failed, as the query asked"));
    }
    Ok(json_answer(success_status, &result))
}

/// Redirects to the path without its trailing slash, as many frameworks do. The query is kept.
fn redirect_to_charges(url: &Uri) -> io::Result<Answer> {
    let location = match url.query() {
        Some(query) => format!("/v1/charges?{query}"),
        None => "/v1/charges".to_owned(),
    };
    Response::builder()
        .status(StatusCode::TEMPORARY_REDIRECT)
        .header(LOCATION, location)
        .body(Full::default())
        .map_err(io::Error::other)
}

/// Reads a body to its end, and returns its start.
async fn read_start(mut body: Incoming) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(io::Error::other)?;
        if let Some(data) = frame.data_ref() {
            let room = MAX_BODY_BYTES - start.len();
            start.extend(data.iter().take(room));
        }
    }
    Ok(start)
}

fn error_answer(status: StatusCode, message: &str) -> Answer {
    json_answer(status, &json!({ "error": { "message": message } }))
}

fn json_answer(status: StatusCode, body: &Value) -> Answer {
    let mut answer = Response::new(Full::from(format!("{body}\n")));
    *answer.status_mut() = status;
    let content_type = HeaderValue::from_static("application/json");
    answer.headers_mut().insert(CONTENT_TYPE, content_type);
    answer
}
