//! `ttd replay`.

use std::io::{self, Write};
use std::path::PathBuf;

use ttd_replayer::ReplayError;
use ttd_trace_format::Stream;

use crate::trace_arguments::{CodeOptions, images_of_process};

const DIVERGED: u8 = 1;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// Replay one process: its number, its id or its program's name [default: all of them]
    #[arg(long, value_name = "WHICH")]
    process: Option<String>,
    #[command(flatten)]
    code: CodeOptions,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let recording = arguments.code.open_one(&arguments.trace)?;
    let chosen =
        arguments.process.map(|process| recording.choose_image(Some(&process))).transpose()?;
    let images = chosen.map(|image| images_of_process(&recording, image));
    let mut output = io::BufWriter::new(io::stdout().lock());
    let result =
        ttd_replayer::replay(&recording, images.as_deref(), &mut |stream, bytes| match stream {
            Stream::Error => output.flush().and_then(|()| io::stderr().write_all(bytes)),
            _ => output.write_all(bytes),
        });
    match result.and(output.flush().map_err(ReplayError::Output)) {
        Ok(()) => Ok(0),
        Err(ReplayError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            Ok(128 + libc::SIGPIPE as u8)
        }
        Err(error @ ReplayError::Diverged { .. }) => {
            crate::terminal::error(error);
            Ok(DIVERGED)
        }
        Err(error) => Err(error.into()),
    }
}
