//! Shell completions and man pages, made from the same definitions as `--help`.

use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;

use crate::{CommandLine, terminal};

#[derive(clap::Args)]
pub struct CompletionArguments {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct PageArguments {
    /// Gets ttd.1, and a page for each command
    folder: PathBuf,
}

pub fn print_completions(arguments: CompletionArguments) -> anyhow::Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut CommandLine::command(), "ttd", &mut script);
    terminal::print(String::from_utf8_lossy(&script)).map(|()| 0)
}

pub fn write_pages(PageArguments { folder }: PageArguments) -> anyhow::Result<u8> {
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(CommandLine::command(), &folder))
        .with_context(|| format!("cannot write to {}", folder.display()))
        .map(|()| 0)
}
