// Prints where a recorded run failed, and the variables there:
// cargo run -p ttd-debugger --example where_it_failed -- run.ttd

use anyhow::Context;
use ttd_debugger::documents::show::{self, Detail};
use ttd_debugger::documents::{Question, When};
use ttd_debugger::{Library, open_session};

fn main() -> anyhow::Result<()> {
    ttd_debugger::run_if_helper();
    let trace = std::env::args_os().nth(1).context("give a trace")?;
    let opened = Library::default().open(trace.as_ref())?;
    let mut session = open_session(opened.first_failing(), None, None, &Default::default())?;

    let question = Question { when: &When::Failure, expressions: &[], thread: None, frame: None };
    let state = show::State::read(&mut session, &question, Detail::Brief, &Default::default())?;
    println!("{}", state.location.short().unwrap_or_default());
    for local in &state.locals.0 {
        println!("  {} = {}", local.name, local.text);
    }
    Ok(())
}
