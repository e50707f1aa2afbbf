//! Prints how fast a trace's path is decoded on one core:
//! `cargo run --release -p ttd-replayer --example flow_speed -- TRACE`

use std::error::Error;
use std::time::Instant;

use ttd_replayer::flow::Flow;
use ttd_replayer::recording::Library;

fn main() -> Result<(), Box<dyn Error>> {
    let word = std::env::args_os().nth(1).ok_or("name a trace")?;
    let opened = Library::default().open(word.as_ref())?;
    let recording = opened.first_failing();
    let started = Instant::now();
    let mut flow = Flow::open(recording, recording.choose_image(None)?)?;
    let mut steps = 0u64;
    while flow.step()?.is_some() {
        steps += 1;
    }
    let (ticks, seconds) = (flow.position().tick.0, started.elapsed().as_secs_f64());
    let rate = ticks as f64 / seconds / 1e6;
    println!("{ticks} ticks and {steps} steps in {seconds:.2} s: {rate:.0} million ticks a second");
    Ok(())
}
