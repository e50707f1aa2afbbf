//! `ttd history export` and `ttd history prune`.

use std::path::PathBuf;

use anyhow::bail;
use clap::Args;
use ttd_debugger::history::Pruning;
use ttd_history::{Retention, SaveId, clock};
use ttd_text::counted;

use super::source::{HistoryChoice, with_status};
use crate::terminal;

#[derive(Args)]
#[command(override_usage = "ttd history export [OPTIONS] SAVE FOLDER\n       \
    ttd history export [OPTIONS] FILE.ttdh")]
pub struct ExportArguments {
    /// A save and a new folder for its files, or only a file for the whole history
    #[arg(value_name = "WHAT", num_args = 0..=2)]
    words: Vec<PathBuf>,
    /// Another way to give the folder or the file
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    source: HistoryChoice,
}

pub fn export(arguments: ExportArguments) -> anyhow::Result<()> {
    let words: Vec<&PathBuf> = arguments.words.iter().chain(&arguments.output).collect();
    let save = |word: &PathBuf| word.to_str().and_then(|text| text.parse::<SaveId>().ok());
    match words[..] {
        [id, folder] if let Some(id) = save(id) => {
            let files =
                counted(ttd_history::unpack(&arguments.source.open()?, id, folder)?, "file");
            terminal::note(format_args!("wrote save {id} to {} ({files})", folder.display()));
        }
        [file] if save(file).is_none() => {
            let store = arguments.source.judged()?;
            let exported = store.export(file)?;
            exported.warnings.iter().for_each(terminal::warn);
            exported.describe_omissions().into_iter().for_each(terminal::note);
            terminal::note(format_args!(
                "wrote {} to {}; it holds every version of its files, so think before you share it",
                counted(store.snapshots().len(), "save"),
                file.display()
            ));
        }
        _ => bail!(
            "give a save and a folder, as in `ttd history export 7 /tmp/seven`, or a file for the \
             whole history, as in `ttd history export mine.ttdh`"
        ),
    }
    Ok(())
}

#[derive(Args)]
pub struct PruneArguments {
    /// Keep the latest N saves
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    keep: Option<u32>,
    /// Keep the saves that are younger than this, such as 90m, 12h or 7d [default: 30d, if nothing
    /// else is given]
    #[arg(long, value_name = "AGE", value_parser = age)]
    older_than: Option<u64>,
    /// Keep this save and all later ones
    #[arg(long, value_name = "SAVE")]
    before: Option<SaveId>,
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
    /// The project's folder [default: the project that you are in]
    #[arg(value_name = "DIR")]
    project: Option<PathBuf>,
}

fn age(text: &str) -> Result<u64, &'static str> {
    use clock::{DAY, HOUR, MINUTE, SECOND};
    let units = [('s', SECOND), ('m', MINUTE), ('h', HOUR), ('d', DAY), ('w', 7 * DAY)];
    let age = units.iter().find_map(|&(letter, unit)| {
        text.strip_suffix(letter)?.trim().parse::<u64>().ok()?.checked_mul(unit)
    });
    age.ok_or("give a whole number and one of s, m, h, d and w, such as 7d")
}

pub fn prune(arguments: PruneArguments) -> anyhow::Result<()> {
    let store = HistoryChoice::each(arguments.project.as_slice(), true)[0].open()?;
    let keep = Retention {
        latest: arguments.keep,
        younger_than: arguments.older_than,
        from: arguments.before,
    };
    let pruning = Pruning::plan(store, &keep)?;
    let summary = format!("{}, leaving {}", counted(pruning.dropped, "save"), pruning.kept);
    for (fault, good) in &pruning.lost_good_saves {
        let number = fault.number;
        terminal::warn(format_args!(
            "F{number} is not mended, and its last good save, {good}, goes"
        ));
    }
    if arguments.dry_run {
        terminal::note(format_args!("this would prune {summary}"));
        return Ok(());
    }
    let size = with_status(|progress, warn| pruning.apply(progress, warn))?.size().div_ceil(1024);
    terminal::note(format_args!("pruned {summary}; the history takes {size} KiB"));
    Ok(())
}
