//! The requests of the tour. Each can be both sent and printed as a curl command.

use std::net::SocketAddr;

use aws_lc_rs::hmac;
use bytes::Bytes;
use http::Request;

const FORM_TYPE: &str = "application/x-www-form-urlencoded";

/// Headers that are this long together are printed on a line each.
const LINE_WIDTH: usize = 100;

/// Ends a line of a shell command, and indents the next.
const LINE_BREAK: &str = " \\\n    ";

pub struct Post {
    path: &'static str,
    headers: Vec<(&'static str, String)>,
    body: String,
}

impl Post {
    /// A payment, whose key and reference are the order's name.
    pub fn charge(order: &str) -> Self {
        Self {
            path: "/v1/charges",
            headers: vec![
                ("Authorization", "Bearer demo".to_owned()),
                ("Idempotency-Key", order.to_owned()),
                ("Content-Type", FORM_TYPE.to_owned()),
            ],
            body: format!("amount=2500&reference={order}"),
        }
    }

    /// A payment that the backend charges, and then takes long to answer.
    pub fn slow_charge(order: &str) -> Self {
        Self {
            path: "/v1/charges?delay_ms=20000",
            ..Self::charge(order)
        }
    }

    /// A payment that the backend charges, and then hangs up on. It has no reference, so no lookup
    /// finds it.
    pub fn dropped_charge(order: &str) -> Self {
        Self {
            path: "/v1/charges?drop=1",
            body: "amount=2500".to_owned(),
            ..Self::charge(order)
        }
    }

    /// An event, signed as Stripe signs them.
    pub fn webhook(event_id: &str, secret: &str) -> Self {
        let body = format!(r#"{{"id":"{event_id}","type":"payment_intent.succeeded"}}"#);
        let time = jiff::Timestamp::now().as_second();
        let message = format!("{time}.{body}");
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let signature = hex::encode(hmac::sign(&key, message.as_bytes()));
        Self {
            path: "/hooks/stripe",
            headers: vec![
                ("Content-Type", "application/json".to_owned()),
                ("Stripe-Signature", format!("t={time},v1={signature}")),
            ],
            body,
        }
    }

    pub fn to_request(&self, address: SocketAddr) -> Result<Request<Bytes>, http::Error> {
        let mut request = Request::post(self.url(address));
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        request.body(Bytes::from(self.body.clone()))
    }

    pub fn to_curl(&self, address: SocketAddr) -> String {
        let mut header_flags = Vec::new();
        for (name, value) in &self.headers {
            // A form's `Content-Type` is left out, because curl adds it.
            if value != FORM_TYPE {
                header_flags.push(format!("-H '{name}: {value}'"));
            }
        }
        let headers = if header_flags.concat().len() < LINE_WIDTH {
            header_flags.join(" ")
        } else {
            header_flags.join(LINE_BREAK)
        };
        let url = self.url(address);
        format!("  curl -i '{url}' -d '{}'{LINE_BREAK}{headers}", self.body)
    }

    fn url(&self, address: SocketAddr) -> String {
        format!("http://{address}{}", self.path)
    }
}
