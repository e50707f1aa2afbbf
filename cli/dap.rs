//! `ttd dap`.

use ttd_children::Cleanup;
use ttd_servers::ClientStreams;

use crate::trace_arguments::CodeOptions;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    code: CodeOptions,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let cleanup = Cleanup::on_interruption(|| {})?;
    ttd_servers::dap::serve(ClientStreams::take()?, arguments.code.library()?, cleanup);
    Ok(0)
}
