//! `onceward records`.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use futures_util::future::join_all;
use serde_json::json;
use serde_json::value::RawValue;

use super::operator::{FilterArgs, Operator, OperatorArgs, columns, json_lines};
use super::{Failure, print};
use crate::admin::{Action, Instruction, OrderEffect, State, View};
use crate::protocol::answer::Answer;
use crate::protocol::id::{Id, Kind};
use crate::protocol::text::printable;

/// Room for the largest answer that the proxy itself could store.
const MAX_INPUT_BYTES: u64 = 256 << 20;
/// Lines of a file that share a round trip to the store.
const AT_ONCE: usize = 64;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  onceward records list --state unknown --since 2h --config onceward.toml
  onceward records find --key order-1001 --config onceward.toml
  onceward records resolve ID --status 201 --body charge.json --config onceward.toml
  onceward records resolve --from verdicts.jsonl --dry-run --config onceward.toml")]
pub struct Args {
    #[command(flatten)]
    operator: OperatorArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the records that are not settled
    List {
        /// unknown, running or done
        #[arg(long, value_parser = |name: &str| State::listed(Kind::Record, name))]
        state: Option<State>,
        #[command(flatten)]
        filter: FilterArgs,
    },
    /// List every client's record of a key
    Find {
        /// Repeat it for a key made of several values
        #[arg(long, required = true, allow_hyphen_values = true)]
        key: Vec<String>,
    },
    /// Show one record
    Show { id: Id },
    /// Say that a request ran, and what its retries get
    Resolve(Resolve),
    /// Say that a request never ran, so that one retry may
    Release {
        id: Id,
        /// Even before its deadline, or when it is done
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("how").required(true).args(["body", "no_body", "from"]))]
struct Resolve {
    #[arg(required_unless_present = "from", conflicts_with = "from")]
    id: Option<Id>,
    /// The answer's status
    #[arg(long, conflicts_with_all = ["no_body", "from"])]
    status: Option<u16>,
    /// The answer's body; - for standard input
    #[arg(long, value_name = "FILE", requires = "status")]
    body: Option<PathBuf>,
    /// A header of the answer, as 'Name: value'
    #[arg(long, short = 'H', conflicts_with_all = ["no_body", "from"])]
    header: Vec<String>,
    /// It ran, but there is no answer to give: retries get response_not_kept
    #[arg(long)]
    no_body: bool,
    /// Settle many: a JSON object to a line, with id and action (resolve, ran or release)
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// What became of its order, where the answer cannot say
    #[arg(long)]
    order: Option<OrderEffect>,
    /// Even while it is running
    #[arg(long)]
    force: bool,
    /// Only report what would be done
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: Args) -> Result<ExitCode, Failure> {
    let operator = Operator::open(args.operator).await?;
    let desk = operator.desk();
    match args.command {
        Command::List { state, filter } => operator.list(Kind::Record, state, filter).await,
        Command::Find { key } => operator.table(&desk.find(Kind::Record, &key, None).await?),
        Command::Show { id } => operator.show(&View::new(id, &desk.read(Kind::Record, id).await?.1, desk.ledger.now())),
        Command::Release { id, force } => operator.show(
            &desk.act(Kind::Record, id, &Instruction { action: Action::Release, order: None, force }, false).await?,
        ),
        Command::Resolve(args @ Resolve { id: Some(id), .. }) => {
            let instruction =
                Instruction { action: Action::Resolve(args.answer()?), order: args.order, force: args.force };
            let view = desk.act(Kind::Record, id, &instruction, args.dry_run).await?;
            if args.dry_run {
                eprintln!("Dry run: nothing was changed.");
            }
            operator.show(&view)
        }
        Command::Resolve(args) => resolve_all(&operator, &args).await,
    }
}

impl Resolve {
    fn answer(&self) -> Result<Option<Answer>, Failure> {
        let Some((status, body)) = self.status.zip(self.body.as_deref()) else { return Ok(None) };
        let headers =
            self.header.iter().map(|header| header.split_once(':').map(|(name, value)| (name.into(), value.into())));
        let headers = headers.collect::<Option<Vec<_>>>().ok_or("write each --header as 'Name: value'")?;
        Ok(Some(Answer::written(status, &headers, read(body)?.into())?))
    }
}

/// Without the byte-order mark that some editors add, and that a client's JSON parser would reject.
fn read(file: &Path) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes);
    let size = if file == Path::new("-") {
        fill(&mut std::io::stdin())
    } else {
        std::fs::File::open(file).and_then(|mut file| fill(&mut file))
    };
    match size.map_err(|error| format!("cannot read {}: {error}", file.display()))? as u64 {
        ..=MAX_INPUT_BYTES => Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec()),
        _ => Err(format!("{} is larger than 256 MiB; split it", file.display()).into()),
    }
}

/// Every instruction, or every mistake.
fn instructions(file: &Path) -> Result<Vec<(Id, Instruction)>, Failure> {
    let name = file.display();
    let text = String::from_utf8(read(file)?).map_err(|_| format!("{name} is not UTF-8; save it in that encoding"))?;
    let items: serde_json::Result<Vec<&RawValue>> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(&text),
        false => serde_json::Deserializer::from_str(&text).into_iter().collect(),
    };
    let items = items.map_err(|error| format!("{name}:{}: {error}; write one JSON object to a line", error.line()))?;

    let (mut instructions, mut mistakes, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    let (mut line, mut counted) = (1, 0);
    for item in items {
        let offset = item.get().as_ptr().addr() - text.as_ptr().addr();
        (line, counted) = (line + text[counted..offset].matches('\n').count(), offset);
        let parsed = Instruction::from_json(item.get()).and_then(|(id, instruction)| {
            let id: Id = id.ok_or("`id` is missing")?.parse()?;
            if seen.insert(id) { Ok((id, instruction)) } else { Err(format!("{id} is here twice; keep one")) }
        });
        match parsed {
            Ok(instruction) => instructions.push(instruction),
            Err(mistake) => mistakes.push(format!("{name}:{line}: {}", printable(&mistake))),
        }
    }
    if mistakes.is_empty() {
        Ok(instructions)
    } else {
        Err(format!("nothing was changed:\n  {}", mistakes.join("\n  ")).into())
    }
}

async fn resolve_all(operator: &Operator, args: &Resolve) -> Result<ExitCode, Failure> {
    let mut instructions = instructions(args.from.as_deref().unwrap_or(Path::new("-")))?;
    for (_, instruction) in &mut instructions {
        (instruction.force, instruction.order) = (instruction.force || args.force, instruction.order.or(args.order));
    }
    let (desk, mut results) = (operator.desk(), Vec::new());
    for chunk in instructions.chunks(AT_ONCE) {
        results.extend(
            join_all(chunk.iter().map(|(id, instruction)| desk.act(Kind::Record, *id, instruction, args.dry_run)))
                .await,
        );
    }

    let results = instructions.iter().map(|(id, _)| id.to_string()).zip(&results);
    let failed = results.clone().filter(|(_, result)| result.is_err()).count();
    if operator.json {
        let objects = results.map(|(id, result)| {
            result.as_ref().map_or_else(|error| json!({ "id": id, "error": error.to_string() }), |view| json!(view))
        });
        print(json_lines(&objects.collect::<Vec<_>>())? + "\n")?;
    } else {
        print(columns(results.map(|(id, result)| {
            [id, result.as_ref().map_or_else(|error| format!("refused: {error}"), |view| view.state.into())]
        })))?;
    }
    let settled = instructions.len() - failed;
    match args.dry_run {
        true => eprintln!("Dry run: {settled} would be settled, {failed} refused. Nothing was changed."),
        false => eprintln!("{settled} settled, {failed} refused."),
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
