//! `ttd replay`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use ttd_replayer::ReplayError;
use ttd_trace_format::Stream;

use crate::screened::Screened;
use crate::trace_arguments::CodeOptions;

const DIVERGED: u8 = 1;

#[derive(clap::Args)]
pub struct Arguments {
    /// The trace: FILE, FILE:N for its Nth run, or a folder
    trace: PathBuf,
    /// Replay one process: its number, its id or its program's name [default: all of them]
    #[arg(long, value_name = "WHICH")]
    process: Option<String>,
    /// Let the output's escape sequences reach a terminal. A file or a pipe always gets them
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    code: CodeOptions,
}

fn screened(stream: impl Write + IsTerminal + 'static, raw: bool) -> Box<dyn Write> {
    if stream.is_terminal() && !raw { Box::new(Screened::new(stream)) } else { Box::new(stream) }
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let recording = arguments.code.open_one(&arguments.trace)?;
    let chosen =
        arguments.process.map(|process| recording.choose_image(Some(&process))).transpose()?;
    let images = chosen.map(|image| recording.images_of_process(image));
    let mut output = io::BufWriter::new(screened(io::stdout().lock(), arguments.raw));
    let mut errors = screened(io::stderr(), arguments.raw);
    let checked = recording.clone();
    let checker = std::thread::spawn(move || checked.check());
    let result =
        ttd_replayer::replay(&recording, images.as_deref(), &mut |stream, bytes| match stream {
            Stream::Error => output.flush().and_then(|()| errors.write_all(bytes)),
            _ => output.write_all(bytes),
        });
    match result.and(output.flush().map_err(ReplayError::Output)) {
        Ok(()) => {
            if let Ok(Err(damage)) = checker.join() {
                crate::terminal::warn(format_args!("the replay matched, but {damage}"));
            }
            Ok(0)
        }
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
