//! `onceward store copy`.

mod progress;
mod target;

use std::process::ExitCode;

use serde_json::json;

use self::progress::Progress;
use self::target::Target;
use super::operator::{OperatorArgs, print_json};
use super::{Failure, print};
use crate::operator::{Copied, StoreCopy};
use crate::rules::copy::Plan;

#[derive(clap::Args)]
pub struct Args {
    /// A folder, a URL, or a config file whose [store] names the target. A folder or a URL takes the
    /// source's secret. A URL of the source's kind also takes its prefix, and on Redis its durability
    #[arg(long, value_name = "PATH|URL|FILE")]
    to: String,
    /// Leave the source in use. Serving from the copy then needs `store accept-loss`
    #[arg(long)]
    backup: bool,
}

pub async fn run(operator: OperatorArgs, args: Args) -> Result<ExitCode, Failure> {
    let source = operator.sources().load_for_operator()?.store;
    let target = Target::read(&args.to, &source)?;
    let copy = StoreCopy::open(&source, &target.settings).await?;

    let mut progress = Progress::new(&source.location, &target.settings.location, args.backup);
    let copied = copy.run(args.backup, &mut progress).await;
    progress.finish();
    let copied = copied?;

    if operator.json {
        let result = json!({
            "rows": copied.rows,
            "backup": copied.plan == Plan::Backup,
            "to": target.settings.location.to_string(),
        });
        return print_json(&result);
    }
    print(summary(&copied, &target))
}

fn summary(copied: &Copied, target: &Target) -> String {
    let rows = copied.rows;
    let change = target.config_change();
    match copied.plan {
        Plan::Backup => format!(
            "Copied {rows} rows to a backup. No proxy serves from it until you run \
             `onceward store accept-loss` on it.\n"
        ),
        Plan::Move | Plan::Resume { .. } => {
            format!("Moved {rows} rows. No proxy serves from the old store any more.\n{change}")
        }
        Plan::Nothing => format!("This move is complete already.\n{change}"),
    }
}
