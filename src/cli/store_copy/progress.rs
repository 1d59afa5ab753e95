//! Shows how a copy gets on: as a bar on a terminal, and otherwise as plain lines.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::config::Location;
use crate::operator::CopyObserver;
use crate::request::text::printable;
use crate::rules::copy::{Plan, Survey};

const BAR: &str = "{wide_bar} {human_pos} of about {human_len} rows, {eta} left";
const LINE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Progress {
    /// Where the rows come from and go to.
    route: String,
    wants_backup: bool,
    bar: Option<ProgressBar>,
    last_line: Option<Instant>,
}

impl Progress {
    pub fn new(source: &Location, target: &Location, wants_backup: bool) -> Self {
        let source = source.to_string();
        let target = target.to_string();
        Self {
            route: format!("From: {}\nTo:   {}", printable(&source), printable(&target)),
            wants_backup,
            bar: None,
            last_line: None,
        }
    }

    pub fn finish(self) {
        if let Some(bar) = self.bar {
            bar.finish_and_clear();
        }
    }
}

impl CopyObserver for Progress {
    fn planned(&mut self, plan: Plan, source: &Survey) {
        say(&self.route);
        if plan == Plan::Backup {
            if !self.wants_backup {
                say("The source has lost data or is a backup, so its copy is a backup.");
            }
        } else if source.is_in_use {
            say(
                "warning: a proxy still runs on the source. It refuses protected requests from now \
                 on, and its payments in flight will be unknown in the target. To avoid that, stop \
                 the proxies before a move.",
            );
        } else if source.is_unopened() {
            say(
                "warning: only release 0.1.0 has served from the source, and a running proxy of that \
                 release does not notice a move. Make sure that all are stopped.",
            );
        }
    }

    fn progressed(&mut self, rows: u64, estimated_rows: u64) {
        let total = estimated_rows.max(rows);
        if io::stderr().is_terminal() {
            let bar = self.bar.get_or_insert_with(new_bar);
            bar.set_length(total);
            bar.set_position(rows);
            return;
        }
        match self.last_line {
            None => say(&format!("Copying about {total} rows.")),
            Some(last) if last.elapsed() >= LINE_INTERVAL => {
                say(&format!("{rows} of about {total} rows"));
            }
            Some(_) => return,
        }
        self.last_line = Some(Instant::now());
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template(BAR).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style)
}

/// A closed standard error must not stop a move halfway.
fn say(line: &str) {
    writeln!(io::stderr(), "{line}").ok();
}
