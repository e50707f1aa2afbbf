//! The log that `TTD_LOG` turns on, as in `TTD_LOG=ttd_replayer::worker=debug`.
//!
//! Users paste it into reports, so no line may hold a value from the environment, an argument or
//! any of a program's input or output. Runtimes, workers and reapers never start it.

use std::io::{self, Write};
use std::time::Instant;

use crate::progress::hidden_during;
use ttd_text::Untrusted;

pub fn start() {
    let Ok(filters) = std::env::var("TTD_LOG") else { return };
    let started = Instant::now();
    env_logger::Builder::new()
        .parse_filters(&filters)
        .format(move |line, record| {
            // Libraries make no promise about what they log.
            if !record.target().starts_with("ttd") {
                return Ok(());
            }
            let (seconds, message) = (started.elapsed().as_secs_f64(), record.args().to_string());
            let (level, module) = (record.level(), record.target());
            writeln!(line, "ttd: [{seconds:.3} {level} {module}] {}", Untrusted::from(&message))
        })
        .target(env_logger::Target::Pipe(Box::new(StandardError)))
        .init();
    log_machine();
}

fn log_machine() {
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: "));
    let (version, model) = (env!("CARGO_PKG_VERSION"), model.unwrap_or("an unknown processor"));
    log::info!("ttd {version} on Linux {}, {model}", kernel.trim());
}

/// Takes the progress line off the terminal before it writes.
struct StandardError;

impl Write for StandardError {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        hidden_during(|| io::stderr().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
