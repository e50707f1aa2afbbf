//! `ttd history`: when each fault came and went, and its subcommands.

mod diff;
mod report;
mod show;
mod source;
mod upkeep;
pub mod words;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use ttd_debugger::documents::history::{Listing, Summary};
use ttd_debugger::history::JudgingOptions;
use ttd_history::{Analyser, SaveId};

use crate::terminal;
use source::HistoryChoice;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<HistoryCommand>,
    /// A project's folder or an exported history; several give a table of them all [default: the
    /// project that you are in]
    #[arg(value_name = "DIR|FILE")]
    places: Vec<PathBuf>,
    /// List every save, fault and warning, not just what fits a screen
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Run nothing, and list what is known so far
    #[arg(long, conflicts_with_all = ["analyser", "reset_analysers", "rejudge"])]
    no_judge: bool,
    /// Score this analyser too, from now on: gcc, cppcheck, clippy or NAME=COMMAND
    #[arg(long, alias = "analyzer", value_name = "WHICH", value_parser = Analyser::parse)]
    analyser: Vec<Analyser>,
    /// Go back to only the analysers of ttd.toml
    #[arg(long)]
    reset_analysers: bool,
    /// Judge saves again, as after a flaky test or a missing tool: --rejudge=4,5, or all of them
    #[arg(long, value_name = "SAVES", num_args = 0.., require_equals = true, value_delimiter = ',')]
    rejudge: Option<Vec<SaveId>>,
}

#[derive(Subcommand)]
enum HistoryCommand {
    /// Show one save's edit and results
    Show(show::Arguments),
    /// Debug a fault: narrow its edit to the hunks that matter, record its test before and after,
    /// and compare the two runs
    Diff(diff::Arguments),
    /// Open the progress graph of one history or several
    Gui(GuiArguments),
    /// Write one save to a folder, or the whole history to a file
    Export(upkeep::ExportArguments),
    /// Forget old saves
    Prune(upkeep::PruneArguments),
}

#[derive(Args)]
struct GuiArguments {
    /// Projects' folders and exported histories [default: the project that you are in]
    #[arg(value_name = "DIR|FILE")]
    places: Vec<PathBuf>,
    /// Run nothing, and show what is known so far
    #[arg(long)]
    no_judge: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    match arguments.command {
        None => list(&arguments),
        Some(HistoryCommand::Show(arguments)) => show::run(arguments),
        Some(HistoryCommand::Diff(arguments)) => diff::run(arguments),
        Some(HistoryCommand::Gui(arguments)) => gui(arguments),
        Some(HistoryCommand::Export(arguments)) => upkeep::export(arguments),
        Some(HistoryCommand::Prune(arguments)) => upkeep::prune(arguments),
    }
    .map(|()| 0)
}

fn list(arguments: &Arguments) -> anyhow::Result<()> {
    let options = JudgingOptions {
        added_analysers: &arguments.analyser,
        resets_analysers: arguments.reset_analysers,
        again: arguments.rejudge.as_deref(),
    };
    let mut summaries = Vec::new();
    for source in HistoryChoice::each(&arguments.places, arguments.no_judge) {
        summaries.push(Summary::of(source.judged_with(&options)?)?);
    }
    match &summaries[..] {
        all if arguments.json => terminal::print_json(&Listing::of(all)),
        [one] => terminal::print(report::history(one, arguments.all)),
        several => terminal::print(report::several(several)),
    }
}

#[cfg(feature = "gui")]
fn gui(arguments: GuiArguments) -> anyhow::Result<()> {
    use ttd_history::Store;
    let sources = HistoryChoice::each(&arguments.places, true);
    let stores: Vec<Store> = sources.iter().map(HistoryChoice::open).collect::<Result<_, _>>()?;
    let projects: Vec<PathBuf> =
        stores.iter().filter_map(Store::project).map(PathBuf::from).collect();
    if !arguments.no_judge && crate::gui::is_available() {
        // The window reads the results as they are stored.
        std::thread::spawn(move || {
            let judged = HistoryChoice::each(&projects, false).into_iter().take(projects.len());
            judged.filter_map(|source| source.judged().err()).for_each(terminal::warn);
        });
    }
    Ok(ttd_gui::history::open(stores, std::env::current_exe()?)?)
}

#[cfg(not(feature = "gui"))]
fn gui(_: GuiArguments) -> anyhow::Result<()> {
    anyhow::bail!("this ttd was built without its window; build it with the default features")
}
