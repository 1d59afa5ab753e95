//! The proxy's own errors: their codes, and what each tells the client to do.

use std::borrow::Cow;

/// The header that carries an error's code.
pub const ERROR_HEADER: &str = "onceward-error";
/// The headers that tell providers' SDKs whether to retry.
pub const RETRY_HEADERS: [&str; 2] = ["stripe-should-retry", "x-should-retry"];

/// Why a request got no answer from the backend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub code: Code,
    pub status: u16,
    pub retry: Retry,
    /// True wherever a record exists or could not be checked, so that nobody pays again under a new key.
    pub may_have_run: bool,
    pub detail: Cow<'static, str>,
}

/// Whether the client should send the same request again, with the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    No,
    Yes,
    /// Not at once: something has to be settled first.
    Later,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    KeyMissing,
    KeyInvalid,
    SignatureInvalid,
    RequestInvalid,
    ClientUnidentified,
    RequestTimeout,
    InProgress,
    OrderBusy,
    OrderState,
    BodyTooLarge,
    KeyReused,
    RateLimited,
    OutcomeUnknown,
    ResponseNotKept,
    CredentialsChanged,
    UpstreamUnreachable,
    StoreUnavailable,
    Overloaded,
}

impl Code {
    /// Every code, in the order of declaration.
    pub const ALL: &[Self] = &[
        Self::KeyMissing,
        Self::KeyInvalid,
        Self::SignatureInvalid,
        Self::RequestInvalid,
        Self::ClientUnidentified,
        Self::RequestTimeout,
        Self::InProgress,
        Self::OrderBusy,
        Self::OrderState,
        Self::BodyTooLarge,
        Self::KeyReused,
        Self::RateLimited,
        Self::OutcomeUnknown,
        Self::ResponseNotKept,
        Self::CredentialsChanged,
        Self::UpstreamUnreachable,
        Self::StoreUnavailable,
        Self::Overloaded,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::KeyMissing => "key_missing",
            Self::KeyInvalid => "key_invalid",
            Self::SignatureInvalid => "signature_invalid",
            Self::RequestInvalid => "request_invalid",
            Self::ClientUnidentified => "client_unidentified",
            Self::RequestTimeout => "request_timeout",
            Self::InProgress => "in_progress",
            Self::OrderBusy => "order_busy",
            Self::OrderState => "order_state",
            Self::BodyTooLarge => "body_too_large",
            Self::KeyReused => "key_reused",
            Self::RateLimited => "rate_limited",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::ResponseNotKept => "response_not_kept",
            Self::CredentialsChanged => "credentials_changed",
            Self::UpstreamUnreachable => "upstream_unreachable",
            Self::StoreUnavailable => "store_unavailable",
            Self::Overloaded => "overloaded",
        }
    }

    /// The problem of this code, with a more exact detail than its usual one.
    pub fn because(self, detail: impl Into<Cow<'static, str>>) -> Problem {
        Problem {
            detail: detail.into(),
            ..self.into()
        }
    }

    pub fn status(self) -> u16 {
        match self {
            Self::KeyMissing | Self::KeyInvalid | Self::SignatureInvalid | Self::RequestInvalid => {
                400
            }
            Self::ClientUnidentified => 401,
            Self::RequestTimeout => 408,
            Self::InProgress | Self::OrderBusy | Self::OrderState => 409,
            Self::BodyTooLarge => 413,
            Self::KeyReused => 422,
            Self::RateLimited => 429,
            Self::OutcomeUnknown | Self::ResponseNotKept | Self::CredentialsChanged => 502,
            Self::UpstreamUnreachable | Self::StoreUnavailable | Self::Overloaded => 503,
        }
    }

    fn retry(self) -> Retry {
        match self {
            Self::KeyMissing
            | Self::KeyInvalid
            | Self::SignatureInvalid
            | Self::RequestInvalid
            | Self::ClientUnidentified
            | Self::OrderState
            | Self::BodyTooLarge
            | Self::KeyReused
            | Self::ResponseNotKept
            | Self::CredentialsChanged => Retry::No,
            Self::RequestTimeout
            | Self::InProgress
            | Self::OrderBusy
            | Self::RateLimited
            | Self::UpstreamUnreachable
            | Self::StoreUnavailable
            | Self::Overloaded => Retry::Yes,
            Self::OutcomeUnknown => Retry::Later,
        }
    }

    fn may_have_run(self) -> bool {
        match self {
            Self::KeyMissing
            | Self::KeyInvalid
            | Self::SignatureInvalid
            | Self::OrderBusy
            | Self::OrderState
            | Self::BodyTooLarge
            | Self::UpstreamUnreachable => false,
            Self::RequestInvalid
            | Self::ClientUnidentified
            | Self::RequestTimeout
            | Self::InProgress
            | Self::KeyReused
            | Self::RateLimited
            | Self::OutcomeUnknown
            | Self::ResponseNotKept
            | Self::CredentialsChanged
            | Self::StoreUnavailable
            | Self::Overloaded => true,
        }
    }

    fn detail(self) -> &'static str {
        match self {
            Self::KeyMissing => "This request needs an idempotency key.",
            Self::KeyInvalid => "The idempotency key is not valid.",
            Self::SignatureInvalid => "The event's signature is not valid.",
            Self::RequestInvalid => {
                "The request broke off before its end. Send it again, with the same \
                 key."
            }
            Self::ClientUnidentified => {
                "A request with an idempotency key needs credentials. Send it again \
                 with them, and with the same key."
            }
            Self::RequestTimeout => {
                "The request's body came too slowly. Send it again, with the same key."
            }
            Self::InProgress => {
                "A request with this key is still running. Retry with the same key to \
                 get its answer."
            }
            Self::OrderBusy => {
                "Another request for this order is still running, or its outcome is not yet known. \
                 Retry with the same key."
            }
            Self::OrderState => {
                "This order has already reached that state, so the request was not run."
            }
            Self::BodyTooLarge => "The request's body is too large.",
            Self::KeyReused => {
                "This key was used for a different request. Repeat that request \
                 unchanged, or use a new key for a new operation."
            }
            Self::RateLimited => {
                "This key is being retried too often. Wait, then retry with the same \
                 key."
            }
            Self::OutcomeUnknown => {
                "The request was sent, but it is not known whether it ran. Do not \
                 repeat it under a new key: retry later with the same one, or contact \
                 support."
            }
            Self::ResponseNotKept => {
                "The request ran, but its answer was not kept. Do not repeat it: look \
                 its result up."
            }
            Self::CredentialsChanged => {
                "This key was used with other credentials, so the request was neither \
                 run again nor shown. Do not repeat it under a new key: look its result \
                 up."
            }
            Self::UpstreamUnreachable => {
                "The service could not be reached, so the request was not sent. Retry \
                 with the same key."
            }
            Self::StoreUnavailable => {
                "The key could not be checked, so this attempt was not sent. Retry with \
                 the same key."
            }
            Self::Overloaded => {
                "The service is too busy, so this attempt was not sent. Retry with the \
                 same key."
            }
        }
    }
}

impl From<Code> for Problem {
    fn from(code: Code) -> Self {
        Self {
            code,
            status: code.status(),
            retry: code.retry(),
            may_have_run: code.may_have_run(),
            detail: code.detail().into(),
        }
    }
}

impl Problem {
    /// The pause to ask for, where the proxy knows better than the client does.
    ///
    /// Many clients take `Retry-After` in place of their own backoff. Nobody knows when an outage
    /// will end, and a short pause would have them use up all their retries at its start.
    pub fn retry_after_seconds(&self) -> Option<u32> {
        match (self.retry, self.code) {
            (Retry::Later, _) => Some(10),
            (Retry::Yes, Code::InProgress | Code::OrderBusy | Code::RateLimited) => Some(1),
            _ => None,
        }
    }
}
