//! What operators' commands share: opening the store, their flags, and printing.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;

use super::config_args::{FileArgs, StoreArgs};
use super::selection::{Paging, Selection, Subject};
use super::{Failure, bulk, print, table};
use crate::config::{OperatorSettings, Sources};
use crate::operator::{
    Content, Filter, Mode, Operator, OperatorError, View, author, parse_order_effect,
};
use crate::request::text::{join, printable, printable_json};
use crate::rules::id::{Id, Kind};
use crate::rules::timeline::{Author, Via};
use crate::rules::verdict::{OrderEffect, Verdict};
use crate::store::{Access, AnyStore, Repository, StoreFactory};
use crate::telemetry::{Audit, Output, start_diagnostics};

#[derive(clap::Args)]
pub struct OperatorArgs {
    #[command(flatten)]
    file: FileArgs,
    #[command(flatten)]
    store: StoreArgs,
    /// As for `serve`. With no config, the default store is that of this address
    #[arg(long, global = true, value_name = "ADDR", env = "ONCEWARD_LISTEN")]
    listen: Option<String>,
    /// Your name, which is stored with each action. The default is your user's
    #[arg(long, global = true, value_name = "NAME", env = "ONCEWARD_OPERATOR")]
    #[arg(value_parser = |name: &str| author(name, Via::Command))]
    operator: Option<Author>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl OperatorArgs {
    pub fn sources(&self) -> Sources {
        Sources {
            file: self.file.config.clone(),
            store: self.store.store.clone(),
            durability: self.store.durability.clone(),
            listen: self.listen.clone(),
            ..Sources::default()
        }
    }
}

/// The user who runs the command, as far as the environment says.
fn user() -> Author {
    let names = ["SUDO_USER", "USER", "LOGNAME"].map(std::env::var);
    let mut names = names.into_iter().flatten();
    let named = names.find_map(|name| author(&name, Via::Command).ok());
    named.unwrap_or_else(|| Author {
        name: "unnamed".into(),
        via: Via::Command,
    })
}

/// Reads the value of `--order`.
pub fn order_effect() -> impl TypedValueParser<Value = OrderEffect> {
    PossibleValuesParser::new(["moved", "unmoved"]).try_map(|text| parse_order_effect(&text))
}

/// An operator's command at work on a store.
pub struct OpenStore {
    repository: Repository<AnyStore>,
    audit: Audit,
    /// These write their last lines when they are dropped.
    _outputs: [Output; 2],
    pub json: bool,
    order_states: Vec<String>,
    author: Author,
}

impl OpenStore {
    /// Warns if the store has lost data or is out of use. It can then be read, but not changed.
    pub async fn open(args: OperatorArgs) -> Result<Self, Failure> {
        let store = Self::open_as_it_is(args).await?;
        if let Err(error) = store.repository.store.review_markers().await {
            tracing::warn!("{error}");
        }
        Ok(store)
    }

    pub async fn open_as_it_is(args: OperatorArgs) -> Result<Self, Failure> {
        let OperatorSettings {
            store: settings,
            order_states,
            log,
        } = args.sources().load_for_operator()?;
        let store = StoreFactory::new(&settings, Access::Operate)?;
        store.check(&settings.secrets).await?;

        // These start after the check, whose failure is reported once, as the command's own.
        let logs_json = log.is_json(&io::stderr());
        let diagnostics = start_diagnostics(logs_json, log.level);
        let audit_output = Output::start(io::stderr());
        Ok(Self {
            repository: store.repository(),
            audit: Audit::new(&audit_output, logs_json),
            _outputs: [diagnostics, audit_output],
            json: args.json,
            author: args.operator.unwrap_or_else(user),
            order_states,
        })
    }

    pub fn operator(&self) -> Operator<'_, AnyStore> {
        let author = self.author.clone();
        Operator::new(&self.repository, &self.audit, &self.order_states, author)
    }

    pub async fn list(
        &self,
        kind: Kind,
        filter: Filter,
        paging: Paging,
    ) -> Result<ExitCode, Failure> {
        let limit = if paging.limit == 0 {
            usize::MAX
        } else {
            paging.limit
        };
        let from = paging.after.unwrap_or_default();
        let listed = self.operator().page(kind, &filter, from, limit).await?;
        if let Some(next) = listed.next {
            eprintln!(
                "There are more than these {limit}; --limit 0 lists all, and --after {next} the next."
            );
        }
        self.print_list(&listed.views)
    }

    pub async fn find(&self, kind: Kind, key: &[String]) -> Result<ExitCode, Failure> {
        let views = self.operator().find(kind, key, usize::MAX).await?;
        self.print_list(&views)
    }

    pub async fn show(&self, kind: Kind, id: Id) -> Result<ExitCode, Failure> {
        let shown = self.operator().show(kind, id).await?;
        if self.json {
            return self.print_one(&shown);
        }
        let mut members = serde_json::to_value(&shown.view)?;
        if shown.archived == Some(true) {
            members["archived"] = true.into();
        }
        print(table::of_members(members) + &table::of_steps(&shown.history))
    }

    /// Applies a verdict to one row and prints it as it then is, or to all that `filter` selects.
    pub async fn act(
        &self,
        kind: Kind,
        subject: Subject,
        filter: Filter,
        mut verdict: Verdict,
    ) -> Result<ExitCode, Failure> {
        let mode = subject.mode();
        let operator = self.operator();
        match subject.selection(filter)? {
            Selection::One { id, version } => {
                verdict.seen_version = version;
                let acted = operator.act(kind, id, &verdict, mode).await?;
                note_dry_run(mode);
                self.print_one(&acted.view)
            }
            Selection::All(filter) => {
                let selected = operator.select(kind, filter, &verdict, usize::MAX).await?;
                let digest = selected.digest();
                if subject.if_unchanged.is_some_and(|seen| seen != digest) {
                    return Err(OperatorError::SelectionChanged.into());
                }
                let nothing = "The filter selects nothing";
                let code = bulk::run(self, kind, selected.jobs, mode, nothing).await?;
                if mode == Mode::DryRun {
                    eprintln!(
                        "To act on just these, replace --dry-run with --if-unchanged {digest}"
                    );
                }
                Ok(code)
            }
        }
    }

    pub fn print_one(&self, view: &impl Serialize) -> Result<ExitCode, Failure> {
        if self.json {
            return print_json(view);
        }
        print(table::of_members(serde_json::to_value(view)?))
    }

    fn print_list(&self, views: &[View]) -> Result<ExitCode, Failure> {
        if self.json {
            return print(table::json_array(views)?);
        }
        if views.is_empty() {
            return print("None.\n");
        }
        print(table::of_views(views))?;
        let kinds = views.iter().map(|view| view.cause().unwrap_or(view.state));
        eprintln!("{} in all: {}.", views.len(), table::counts(kinds));
        Ok(ExitCode::SUCCESS)
    }
}

/// Prints one line of JSON.
pub fn print_json(value: &impl Serialize) -> Result<ExitCode, Failure> {
    let json = serde_json::to_string(value)?;
    print(format!("{}\n", printable_json(&json)))
}

pub fn note_dry_run(mode: Mode) {
    if mode == Mode::DryRun {
        eprintln!("Dry run: nothing was changed.");
    }
}

/// Prints the exact bytes to a file or a pipe, and plain text to a terminal.
pub fn print_body(content: &Content) -> Result<ExitCode, Failure> {
    if !io::stdout().is_terminal() {
        return print(&content.body);
    }
    let text = String::from_utf8_lossy(&content.body);
    print(join(text.lines().map(printable), "\n") + "\n")
}
