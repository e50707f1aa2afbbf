//! The flags that commands share for reading a trace.

use std::path::{Path, PathBuf};

use clap::Args;
use ttd_replayer::SandboxOptions;
use ttd_replayer::recording::{Library, ReadOptions, Recording};
use ttd_symbols::OwnCode;
use ttd_trace_format::ImageId;

use crate::terminal;

#[derive(Args, Default)]
pub struct ProcessChoice {
    /// Which process: its number, its id or its program's name [default: the deepest that failed,
    /// or else the one with your code]
    #[arg(long, value_name = "WHICH")]
    pub process: Option<String>,
}

impl ProcessChoice {
    pub fn image(&self, recording: &Recording) -> anyhow::Result<ImageId> {
        Ok(recording.choose_image(self.process.as_deref())?)
    }
}

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Reading the code")]
pub struct CodeOptions {
    /// Count only matching source files as the program's own code
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Leave matching source files out of the program's own code
    #[arg(long, value_name = "GLOB")]
    skip: Vec<String>,
    /// Look in this folder for debug files that the trace lacks, by build id
    #[arg(long, value_name = "DIR", value_parser = existing_path)]
    symbols: Vec<PathBuf>,
    /// Read sources that the trace lacks from NEW, where their paths begin with OLD
    #[arg(long, value_name = "OLD=NEW", value_parser = source_folder)]
    sources: Vec<(String, PathBuf)>,
    /// The most memory that a replay may hold [default: three quarters of the machine's, or of
    /// the cgroup's limit]
    #[arg(long, value_name = "SIZE", value_parser = crate::size::parse, help_heading = "Sandbox")]
    memory_limit: Option<u64>,
    /// The most disk space for what is kept between commands, or 0 for none [default: 8G, or a
    /// quarter of the free space]
    #[arg(long, value_name = "SIZE", value_parser = crate::size::parse, help_heading = "Sandbox")]
    cache_limit: Option<u64>,
    /// Replay even where the sandbox cannot be set up. Only for a trace that you trust
    #[arg(long, help_heading = "Sandbox")]
    no_sandbox: bool,
}

impl CodeOptions {
    pub fn library(&self) -> anyhow::Result<Library> {
        Ok(Library::new(ReadOptions {
            own_code: OwnCode::new(&self.only, &self.skip)?,
            symbol_folders: self.symbols.clone(),
            source_folders: self.sources.clone(),
            worker: None,
            cache_limit: self.cache_limit,
            sandbox: SandboxOptions { is_optional: self.no_sandbox, memory: self.memory_limit },
        }))
    }

    /// For a command that needs one run. Prints the run's warnings.
    pub fn open_one(&self, word: &Path) -> anyhow::Result<Recording> {
        let recording = self.library()?.open(word)?.first_failing().clone();
        recording.warnings().into_iter().for_each(terminal::warn);
        Ok(recording)
    }
}

fn existing_path(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text);
    if path.exists() { Ok(path) } else { Err(format!("{text} does not exist")) }
}

fn source_folder(text: &str) -> Result<(String, PathBuf), String> {
    let (old, new) = text.split_once('=').ok_or("write it as /path/when/built=/path/now")?;
    Ok((old.to_owned(), existing_path(new)?))
}
