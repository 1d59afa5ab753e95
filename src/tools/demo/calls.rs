//! Sends the tour's requests, and reads from each answer what the tour prints.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};
use serde_json::Value;

use super::post::Post;
use crate::net::client::{Client, SendError, SetupError};
use crate::request::headers::REPLAYED;
use crate::rules::problem::ERROR_HEADER;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{address} answered {status}: {body}")]
    NoId {
        address: SocketAddr,
        status: StatusCode,
        body: Value,
    },
    #[error("the backend gave no count")]
    NoCount,
    #[error("a payment did not reach the backend")]
    NeverCharged,
    #[error("cannot restart the backend: {0}")]
    Restart(io::Error),
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error(transparent)]
    Client(#[from] SetupError),
    #[error(transparent)]
    Send(#[from] SendError),
    #[error(transparent)]
    NotJson(#[from] serde_json::Error),
}

/// Returns the id of what was made, and says if the answer was a replay. For an error of the
/// proxy's own, it returns that error's code.
pub async fn send_and_describe(post: &Post, address: SocketAddr) -> Result<String, CallError> {
    let answer = send(post.to_request(address)?).await?;
    if let Some(code) = answer.headers().get(ERROR_HEADER) {
        return Ok(String::from_utf8_lossy(code.as_bytes()).into_owned());
    }
    let body: Value = serde_json::from_slice(answer.body())?;
    let Some(id) = body["id"].as_str() else {
        return Err(CallError::NoId {
            address,
            status: answer.status(),
            body,
        });
    };
    if answer.headers().contains_key(REPLAYED) {
        return Ok(format!("{id} replayed"));
    }
    Ok(id.to_owned())
}

/// Asks the backend itself how often it has done what `path` lists.
pub async fn count(backend: SocketAddr, path: &str) -> Result<u64, CallError> {
    let request = Request::get(format!("http://{backend}{path}")).body(Bytes::new())?;
    let answer = send(request).await?;
    let body: Value = serde_json::from_slice(answer.body())?;
    body["count"].as_u64().ok_or(CallError::NoCount)
}

pub async fn count_unknown_records(admin: SocketAddr, token: &str) -> Result<usize, CallError> {
    let request = Request::get(format!("http://{admin}/api/records?state=unknown"))
        .header(AUTHORIZATION, format!("Bearer {token}"))
        .body(Bytes::new())?;
    let answer = send(request).await?;
    let records: Vec<Value> = serde_json::from_slice(answer.body())?;
    Ok(records.len())
}

/// Puts a count in words.
pub fn times(count: u64) -> String {
    match count {
        1 => "once".to_owned(),
        2 => "TWICE".to_owned(),
        _ => format!("{count} times"),
    }
}

async fn send(request: Request<Bytes>) -> Result<Response<Bytes>, CallError> {
    let client = Client::new(request.uri(), None, TIMEOUT)?;
    Ok(client.send(request).await?)
}
