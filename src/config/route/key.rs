//! A route's settings about its key.

use http::HeaderName;

use super::reader::RuleReader;
use crate::config::kinds::{SelectorText, built_in_selectors};
use crate::config::report::dotted;
use crate::config::setting::{List, Setting};
use crate::request::key::{Alternative, Format, KeyRule};
use crate::request::naming::Basis;
use crate::request::path::Pattern;
use crate::request::selector::Selector;

/// Where all clients share one space of keys, a short key would sooner or later be someone else's.
const SHARED_KEY_MIN_LENGTH: usize = 20;

impl RuleReader<'_> {
    pub fn read_key(&self) -> KeyRule {
        let Self {
            own,
            defaults,
            report,
            ..
        } = *self;
        let selectors = self.read_key_selectors();
        let format = own.key_format.or(&defaults.key_format).read(report);

        let usual_min_length = if self.clients_share_keys() {
            SHARED_KEY_MIN_LENGTH
        } else {
            1
        };
        let min_length = own.key_min_length.or(&defaults.key_min_length);
        let min_length = min_length.read(report).unwrap_or(usual_min_length);
        let max_length = own
            .key_max_length
            .or(&self.dialect_fallback().key_max_length);
        let max_length = max_length.read(report);
        let max_length = max_length.unwrap_or(self.dialect.key_max_length);
        if min_length > max_length {
            self.refuse_key_lengths(min_length, max_length);
        }
        let selectors = selectors.unwrap_or_else(|| built_in_selectors(&[self.dialect.key]));
        KeyRule {
            alternative: Alternative::usual_for(&selectors, self.dialect.json_part),
            selectors,
            format: format.unwrap_or(Format::Any),
            min_length,
            max_length,
        }
    }

    fn key_setting(&self) -> &List<SelectorText> {
        self.own.key.or(&self.dialect_fallback().key)
    }

    fn clients_share_keys(&self) -> bool {
        self.shared.client.naming.basis == Basis::Unverified
    }

    /// Returns no selectors for `key = "none"`.
    fn read_key_selectors(&self) -> Option<Vec<Selector>> {
        let key = self.key_setting();
        if key.says_none() {
            self.check_keyless();
            return Some(Vec::new());
        }
        if key.is_given() && key.items().is_empty() {
            let problem = r#"is an empty list; give a selector, or "none""#;
            return key.refuse(self.report, problem);
        }
        key.each(|item| self.read_key_selector(item))
    }

    fn read_key_selector(&self, item: &Setting<SelectorText>) -> Option<Selector> {
        let selector = self.read_stored_selector(item)?;
        // A route's own `key_min_length` shows that its author knows the keys to be short and shared.
        let is_deliberate = self.own.key_min_length.is_given();
        if matches!(selector, Selector::Path(_)) && self.clients_share_keys() && !is_deliberate {
            let problem = r#"is no random key, which auth = "rotating" alone needs"#;
            let fix = "add `jwt`, `auth_url` or `account` to [client], or if no two clients can \
                       have the same id, give the route a `key_min_length`";
            return item.refuse(self.report, format!("{selector} {problem}; {fix}"));
        }
        Some(selector)
    }

    fn check_keyless(&self) {
        let need_a_key = [
            self.own.required.place,
            self.own.send_key.place,
            self.own.lookup.place,
            self.own.on_unknown.place,
        ];
        let why = r#"has no effect with key = "none""#;
        self.report.forbid(&need_a_key, why);
        if self.order.is_none() {
            self.report.refuse(
                self.key_setting().place,
                r#"is "none", which needs `order`; to pass requests through, use mode = "off""#,
            );
        }
    }

    /// The maximum may come from `[defaults]` or the dialect. The message then points to the table.
    fn refuse_key_lengths(&self, min_length: usize, max_length: usize) {
        let name = dotted(self.report.name(self.table), "key_max_length");
        let place = if self.own.key_max_length.is_given() {
            self.own.key_max_length.place
        } else {
            self.table
        };
        self.report.note(
            place,
            format!("`{name}` is {max_length}, below the shortest key ({min_length}); raise it"),
        );
    }

    pub fn read_send_key(&self) -> Option<HeaderName> {
        let send_key = self.own.send_key.or(&self.defaults.send_key);
        match send_key.selector(None, self.report)? {
            Selector::Header(name) => Some(name),
            _ => send_key.refuse(
                self.report,
                r#"must name a header, as in "header:Idempotency-Key""#,
            ),
        }
    }

    /// Sending a request again is safe only if the upstream can know it by its key.
    pub fn check_upstream_sees_key(&self, key: &KeyRule) {
        let mut selectors = key.selectors.iter();
        if selectors.all(|part| matches!(part, Selector::Header(_)) || part.reads_body()) {
            return;
        }
        self.report.refuse(
            self.own.on_unknown.or(&self.defaults.on_unknown).place,
            "would send a request again with no key that the upstream knows it by; add `send_key`",
        );
    }

    /// The paths on which the dialect's key is no key. A configured `key` has no such paths.
    pub fn exempt_paths(&self) -> Vec<Pattern> {
        if self.key_setting().is_given() {
            return Vec::new();
        }
        let paths = self.dialect.exempt.iter();
        paths.filter_map(|path| Pattern::parse(path).ok()).collect()
    }
}
