//! Reads and writes the headers of W3C Trace Context.

use hex::FromHex;
use http::{HeaderMap, HeaderName, HeaderValue, Request};

use crate::rules::trace::{SpanContext, SpanId, TraceId};

pub const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

/// The headers that tracing may change.
pub static TRACE_HEADERS: [HeaderName; 2] = [TRACEPARENT, TRACESTATE];

const SAMPLED: u8 = 1;

/// The caller's span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parent {
    pub context: SpanContext,
    pub is_sampled: bool,
}

/// `None` if `traceparent` is missing, repeated or malformed. The request then starts a trace.
pub fn read_parent(headers: &HeaderMap) -> Option<Parent> {
    let mut values = headers.get_all(TRACEPARENT).iter();
    let value = values.next()?;
    if values.next().is_some() {
        return None;
    }
    let mut fields = value.as_bytes().split(|byte| *byte == b'-');
    let [version] = <[u8; 1]>::from_hex(fields.next()?).ok()?;
    let trace_id = TraceId::from_hex(fields.next()?).ok()?;
    let span_id = SpanId::from_hex(fields.next()?).ok()?;
    let [flags] = <[u8; 1]>::from_hex(fields.next()?).ok()?;
    // Only a later version may have further fields.
    if version == 0xff || (version == 0 && fields.next().is_some()) {
        return None;
    }
    if trace_id == TraceId::default() || span_id == SpanId::default() {
        return None;
    }
    Some(Parent {
        context: SpanContext { trace_id, span_id },
        is_sampled: flags & SAMPLED != 0,
    })
}

/// Makes `span` the request's parent, unless that could break a signature.
pub fn write_parent<B>(request: &mut Request<B>, span: SpanContext, starts_trace: bool) {
    if may_sign_trace_headers(request) {
        return;
    }
    let Some(value) = traceparent(span) else {
        return;
    };
    request.headers_mut().insert(TRACEPARENT, value);
    // The state belongs to the trace that it came with.
    if starts_trace {
        request.headers_mut().remove(TRACESTATE);
    }
}

fn traceparent(span: SpanContext) -> Option<HeaderValue> {
    let mut text = *b"00-00000000000000000000000000000000-0000000000000000-01";
    hex::encode_to_slice(span.trace_id, &mut text[3..35]).ok()?;
    hex::encode_to_slice(span.span_id, &mut text[36..52]).ok()?;
    HeaderValue::from_bytes(&text).ok()
}

/// Whether a header or the query names a trace header that the request has.
///
/// A signature lists the headers that it covers: in `Authorization`, in `Signature-Input`, in a
/// presigned URL, or in a header of its provider's own. Searching them all needs no list of schemes.
fn may_sign_trace_headers<B>(request: &Request<B>) -> bool {
    let headers = request.headers();
    let query = request.uri().query().unwrap_or_default();
    TRACE_HEADERS.iter().any(|name| {
        if !headers.contains_key(name) {
            return false;
        }
        let mut values = headers.values().map(HeaderValue::as_bytes);
        mentions(query.as_bytes(), name) || values.any(|value| mentions(value, name))
    })
}

/// Whether `text` holds the name of a trace header, in any case. Both names start with a `t`.
fn mentions(text: &[u8], name: &HeaderName) -> bool {
    let name = name.as_str().as_bytes();
    memchr::memchr2_iter(b't', b'T', text).any(|start| {
        let word = text.get(start..start + name.len());
        word.is_some_and(|word| word.eq_ignore_ascii_case(name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    const SPAN: &str = "00f067aa0ba902b7";

    #[test]
    fn only_a_valid_traceparent_is_a_parent() {
        let zeros = "0".repeat(32);
        for (values, expected) in [
            (vec![format!("00-{TRACE}-{SPAN}-01")], Some(true)),
            (vec![format!("00-{TRACE}-{SPAN}-02")], Some(false)),
            (vec![format!("01-{TRACE}-{SPAN}-03-more")], Some(true)),
            (vec![format!("00-{TRACE}-{SPAN}-01-more")], None),
            (vec![format!("ff-{TRACE}-{SPAN}-01")], None),
            (vec![format!("00-{zeros}-{SPAN}-01")], None),
            (vec![format!("00-{TRACE}-{}-01", &zeros[..16])], None),
            (vec![format!("00-{TRACE}-{SPAN}")], None),
            (vec![format!("00-{TRACE}-{SPAN}-01"); 2], None),
            (vec!["00-1-2-01".into()], None),
            (vec![String::new()], None),
        ] {
            let mut headers = HeaderMap::new();
            for value in &values {
                headers.append(TRACEPARENT, value.parse().unwrap());
            }
            let is_sampled = read_parent(&headers).map(|parent| parent.is_sampled);
            assert_eq!(is_sampled, expected, "{values:?}");
        }
    }

    #[test]
    fn a_trace_header_that_a_signature_lists_is_left_alone() {
        let span = SpanContext {
            trace_id: [1; 16],
            span_id: [2; 8],
        };
        for (target, name, value, is_kept) in [
            ("/", "authorization", "SignedHeaders=host;traceparent", true),
            ("/", "signature-input", r#"s=("@path" "tracestate")"#, true),
            ("/", "x-ca-signature-headers", "TraceParent", true),
            ("/?X-Amz-SignedHeaders=host%3Btraceparent", "a", "b", true),
            ("/", "authorization", "SignedHeaders=host;tracepar", false),
        ] {
            let mut request = Request::post(target)
                .header(TRACEPARENT, "theirs")
                .header(TRACESTATE, "a=b")
                .header(name, value)
                .body(())
                .unwrap();
            write_parent(&mut request, span, true);
            let headers = request.headers();
            assert_eq!(headers[TRACEPARENT] == "theirs", is_kept, "{value}");
            assert_eq!(headers.contains_key(TRACESTATE), is_kept, "{value}");
        }
    }
}
