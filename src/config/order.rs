//! `[orders]`, and the `order` of a route or webhook.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::answer::{AnswerShape, ConditionShape};
use super::choice::{Choice, Named, suggest};
use super::kinds::{Map, NotARegex, PositiveDuration, SelectorText, Text};
use super::report::Report;
use super::setting::{List, Setting};
use crate::request::order::{Cut, Destination, OrderRule};
use crate::request::path::Pattern;
use crate::request::selector::Selector;
use crate::rules::time::DAY;
use crate::rules::turn::IfReached;

/// The `order.id` of the first release's example for Redsys, as a [`Cut`] is displayed. It no longer
/// cuts a suffix off, so events could stop taking turns with their checkouts unnoticed.
const RELEASED_REDSYS_ID: &str = r"json:/Ds_Order cut by ^0*(\d+)";

const RELEASED_REDSYS_PROBLEM: &str = "its pattern stops at the first letter, so it took \
    2027AB000001 and 2027AB000002 for one order; use '^0*(.+)$', or if your shop adds a suffix for \
    each attempt, match that too, as in '^0*(\\d+)(?:R\\d+)?$'";

/// The states of an order, and how long they are kept.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OrdersShape {
    /// The states, in order. An order only moves forward.
    states: List<Text>,
    /// How long an order's state is kept after its last request or event.
    #[schemars(extend("default" = "90d"))]
    retention: Setting<PositiveDuration>,
}

/// Requests and events that name one order run one at a time.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["id"]))]
pub struct OrderShape {
    /// The values that together name the order.
    id: List<CutShape>,
    /// The state to which a success moves the order. With `by`, a table of states.
    to: Setting<DestinationShape>,
    /// The value that picks a state from `to`.
    by: Setting<CutShape>,
    /// What counts as a success. The default is any 2xx.
    when: List<ConditionShape>,
    /// The answer for a request whose order has reached or passed `to`.
    pub already: Setting<AnswerShape>,
    /// What becomes of an event whose order has reached `to`. A webhook with `to` must say.
    pub if_reached: Setting<Choice<IfReached>>,
    /// Where an event, or a checkout's answer, names its payment. The first value that is there counts.
    payment: List<CutShape>,
}

impl OrderShape {
    pub fn read_payment(&self, path: Option<&Pattern>, report: &Report) -> Option<Vec<Cut>> {
        self.payment
            .at_least_one(report, |item| read_cut(item, path, report))
    }

    /// Whether it says only where events name their payment, as a preset does.
    pub fn has_only_payment(&self) -> bool {
        let others = [
            self.id.is_given(),
            self.to.is_given(),
            self.by.is_given(),
            self.when.is_given(),
            self.already.is_given(),
            self.if_reached.is_given(),
        ];
        self.payment.is_given() && !others.contains(&true)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("type" = ["string", "object"]))]
struct DestinationShape(Map<Text>);

/// A selector, or a table that cuts a part out of its value.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("type" = ["string", "object"], "required" = ["from", "pattern"]))]
struct CutShape {
    /// The value to cut from.
    from: Setting<SelectorText>,
    /// A regular expression. Its first group, or else its whole match, is the part.
    pattern: Setting<Text>,
}

impl Named for IfReached {
    fn names() -> Vec<(&'static str, Self)> {
        vec![("deliver", Self::Deliver), ("skip", Self::Skip)]
    }
}

pub struct Orders {
    pub states: Arc<[String]>,
    retention: Duration,
}

pub fn read_orders(table: &Setting<OrdersShape>, report: &Report) -> Orders {
    let shape = table.table(report);
    let states = shape
        .states
        .at_least_one(report, |item| item.non_blank(report))
        .unwrap_or_default();
    for (index, state) in states.iter().enumerate() {
        if states[..index].contains(state) {
            let problem = format!("lists {state:?} twice; an order passes each state once");
            report.conflict(shape.states.place, problem);
        }
    }
    Orders {
        states: states.into(),
        retention: shape.retention.read(report).unwrap_or(90 * DAY),
    }
}

impl Orders {
    pub fn read_for_route(
        &self,
        table: &Setting<OrderShape>,
        path: Option<&Pattern>,
        report: &Report,
    ) -> Option<OrderRule> {
        let shape = table.table(report);
        let why = "is for webhooks: a request whose order has reached `to` is stopped";
        report.forbid(&[shape.if_reached.place], why);
        let rule = self.read_rule(table, path, report)?;
        let is_in_answer = |cut: &Cut| matches!(cut.from, Selector::Json(_) | Selector::Header(_));
        if !rule.payment.iter().all(is_in_answer) {
            let fix = r#"use `json:` or `header:`, as in "json:/payment_intent""#;
            return shape
                .payment
                .refuse(report, format!("is read in the answer; {fix}"));
        }
        Some(rule)
    }

    pub fn read_for_webhook(
        &self,
        table: &Setting<OrderShape>,
        path: Option<&Pattern>,
        report: &Report,
    ) -> Option<OrderRule> {
        let shape = table.table(report);
        report.forbid(
            &[shape.already.place],
            "is for routes: an event is never stopped",
        );
        if shape.to.is_given() {
            let fix = "say what becomes of an event whose order has already reached `to`: \
                       \"deliver\" if the backend itself checks whether the order is finished, or \"skip\" \
                       if it would finish the order in both its checkout and its handler";
            report.require(shape.if_reached.place, table.place, "if_reached", fix);
        }
        let if_reached = shape.if_reached.read(report);
        let mut rule = self.read_rule(table, path, report)?;
        rule.if_reached = if_reached;
        if if_reached == Some(IfReached::Skip)
            && let Err(problem) = check_skippable(&rule.to)
        {
            report.conflict(shape.if_reached.place, problem);
        }
        Some(rule)
    }

    /// Reads an `order`. `path` is the pattern of its route or webhook.
    fn read_rule(
        &self,
        table: &Setting<OrderShape>,
        path: Option<&Pattern>,
        report: &Report,
    ) -> Option<OrderRule> {
        if !table.is_given() {
            return None;
        }
        let shape = table.table(report);
        let fix = r#"name the order, as in "path:id""#;
        report.require(shape.id.place, table.place, "id", fix);
        let id = shape
            .id
            .at_least_one(report, |item| read_cut(item, path, report));
        let when = shape.when.at_least_one(report, |item| item.read(report));
        let already = shape.already.read(report);
        let payment = shape.read_payment(path, report);
        let to = self.read_destination(table, path, report);
        Some(OrderRule {
            id: id?,
            to: to?,
            when: when.unwrap_or_default(),
            already,
            if_reached: None,
            payment: payment.unwrap_or_default(),
            states: self.states.clone(),
            retention: self.retention,
        })
    }

    fn read_destination(
        &self,
        table: &Setting<OrderShape>,
        path: Option<&Pattern>,
        report: &Report,
    ) -> Option<Destination> {
        let shape = table.table(report);
        if !shape.to.is_given() {
            let need_to = [
                shape.by.place,
                shape.when.place,
                shape.already.place,
                shape.if_reached.place,
                shape.payment.place,
            ];
            report.forbid(&need_to, "has no effect without `to`");
            return Some(Destination::None);
        }
        if !shape.to.is_table() && !shape.by.is_given() {
            return self.read_state(&shape.to, report).map(Destination::State);
        }
        let fix = "name the value that picks from `to`";
        report.require(shape.by.place, table.place, "by", fix);
        let DestinationShape(entries) = shape.to.table(report);
        let states = entries
            .iter()
            .filter_map(|(value, state)| Some((value.clone(), self.read_state(state, report)?)))
            .collect();
        Some(Destination::By(read_cut(&shape.by, path, report)?, states))
    }

    fn read_state<K>(&self, setting: &Setting<K>, report: &Report) -> Option<String> {
        if setting.is_table() {
            let example = r#"{ "payment_intent.succeeded" = "paid" }"#;
            let problem = format!("is a table; put a name with dots in quotes, as in {example}");
            return setting.refuse(report, problem);
        }
        let state = setting.trimmed(report)?;
        if self.states.contains(&state) {
            return Some(state);
        }
        let problem = if self.states.is_empty() {
            let fix = format!("list the states in order, as in [orders] states = [{state:?}]");
            format!("{state:?} is not a state; {fix}")
        } else {
            let known: Vec<&str> = self.states.iter().map(String::as_str).collect();
            let fix = suggest(&state, &known);
            format!("{state:?} is not in `orders.states`; {fix}")
        };
        setting.refuse(report, problem)
    }
}

#[derive(Debug, thiserror::Error)]
enum NotSkippable {
    #[error(
        "\"skip\" needs `by`, or events of every type would be held back; \
         name the one type that ships, as in by = \"json:/type\" and \
         to = {{ \"payment_intent.succeeded\" = \"paid\" }}"
    )]
    NoTypes,
    #[error(
        "\"skip\" needs one type for each state, but {first:?} and {second:?} both lead to \
         {state:?}; keep only the type on which the handler acts"
    )]
    SeveralTypes {
        first: String,
        second: String,
        state: String,
    },
}

/// Skipping is sound only if one type of event stands for each state.
fn check_skippable(to: &Destination) -> Result<(), NotSkippable> {
    let Destination::By(_, states) = to else {
        return Err(NotSkippable::NoTypes);
    };
    let mut types = BTreeMap::new();
    for (kind, state) in states {
        if let Some(first) = types.insert(state, kind) {
            return Err(NotSkippable::SeveralTypes {
                first: first.clone(),
                second: kind.clone(),
                state: state.clone(),
            });
        }
    }
    Ok(())
}

fn read_cut(setting: &Setting<CutShape>, path: Option<&Pattern>, report: &Report) -> Option<Cut> {
    if !setting.is_table() {
        return Some(Cut {
            from: setting.selector(path, report)?,
            pattern: None,
        });
    }
    let CutShape { from, pattern } = setting.table(report);
    let fix = "name the value to cut from";
    report.require(from.place, setting.place, "from", fix);
    let fix = r"give a regular expression, as in 'order-(\d+)'";
    report.require(pattern.place, setting.place, "pattern", fix);

    let from = from.selector(path, report);
    let pattern = pattern.parse(report, |text| Regex::new(text).map_err(NotARegex));
    let cut = Cut {
        from: from?,
        pattern: Some(pattern?),
    };
    if cut.to_string() == RELEASED_REDSYS_ID {
        return setting.refuse(report, RELEASED_REDSYS_PROBLEM);
    }
    Some(cut)
}
