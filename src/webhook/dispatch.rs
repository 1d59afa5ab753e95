//! Turns a stored event back into a request, for the courier.

use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http::header::AUTHORIZATION;

use crate::app::{Live, Worker};
use crate::gate::{Delivery, Dispatch, Outcome};
use crate::protocol::id::Id;
use crate::protocol::policy::QueuePolicy;
use crate::protocol::record::Open;
use crate::protocol::time::Timestamp;
use crate::telemetry::{Label, Line};

pub struct Dispatcher(pub Arc<Worker>);

fn position(live: &Live, open: &Open) -> Option<usize> {
    let name = &open.event.as_ref()?.endpoint;
    live.settings.webhooks.iter().position(|endpoint| endpoint.name == *name)
}

impl Dispatch for Dispatcher {
    fn queue(&self) -> Option<QueuePolicy> {
        let settings = &self.0.app.live.load().settings;
        let needed = !settings.webhooks.is_empty() || settings.routes.all().any(|rule| rule.policy.order.is_some());
        needed.then_some(settings.queue)
    }

    fn prepare(&self, open: &Open, now: Timestamp) -> Option<Delivery> {
        let live = self.0.app.live.load();
        let (endpoint, event) = (&live.settings.webhooks[position(&live, open)?], open.event.as_ref()?);
        let uri = event.query.as_ref().map_or_else(|| open.path.clone(), |query| format!("{}?{query}", open.path));
        let mut request = Request::builder().method(&*open.method).uri(uri).body(event.body.clone()).ok()?;
        let headers = request.headers_mut();
        *headers = event.headers.unpack();
        headers.extend(endpoint.authorization.clone().map(|value| (AUTHORIZATION, value)));
        endpoint.scheme.refresh(headers, &event.body, now.seconds());
        Some(Delivery { request, policy: endpoint.policy.clone(), target: endpoint.target.clone() })
    }

    fn report(&self, id: Id, open: &Open, outcome: &Outcome, took: Duration) {
        let live = self.0.app.live.load();
        let Some(meter) = position(&live, open).map(|at| &live.webhook_meters[at]) else { return };
        let label = Label::from(outcome);
        let status = match outcome {
            Outcome::Executed(answer) | Outcome::Released(answer) | Outcome::Unknown(Some(answer)) => {
                Some(answer.status().as_u16())
            }
            _ => None,
        };
        meter.count(label, false, None);
        let (route, record, duration) = (Some(&*meter.route), Some(id), Some(took));
        self.0.audit.write(&Line { outcome: ["", label.name()], route, record, status, duration, ..Line::default() });
    }
}
