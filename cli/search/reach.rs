//! `ttd reach`: finds an input that gets a program to a place.

use std::ffi::OsString;

use anyhow::Result;
use serde_json::json;
use ttd_text::{counted, printable};
use ttd_replayer::session::{When, Where};
use ttd_symbolic::Program;
use ttd_symbolic::reach::{Goal, Verdict, reach};

use super::{SearchOptions, changes, conclude, effort_json, effort_text, finish};
use crate::terminal::{HEADING, next_command, paint};

#[derive(clap::Args)]
pub struct Arguments {
    /// FILE:LINE, FUNCTION or *0xADDRESS
    #[arg(value_name = "WHERE")]
    place: Where,
    /// It must get there with this true
    #[arg(long = "if", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
    /// Go on from this moment of the run on the given input, keeping what it had read by then
    #[arg(long, value_name = "WHEN")]
    from: Option<When>,
    /// What holds of every valid input: of its bytes, as in `stdin[i] != 0` or `arg1[0] == '-'`, or of
    /// the variables at each visit to WHERE
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    assume: Vec<String>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    search: SearchOptions,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    conclude(search(arguments))
}

fn search(
    Arguments { place, condition, from, assume, mut command, search }: Arguments,
) -> Result<u8> {
    let program = Program { path: command.remove(0), environment: Vec::new() };
    let (job, settings) = search.prepare(command)?;
    let title = format!(
        "{place}{}",
        condition.as_ref().map(|it| format!(" with {it}")).unwrap_or_default()
    );
    let (title, goal) = (printable(&title), Goal { place, condition, from, assumptions: assume });
    let report = reach(&job, &program, &goal, &settings)?;
    let bounds = job.sources.iter().zip(&job.longest).zip(&report.kept);
    let mut document = json!({
        "verdict": null,
        "input": null,
        "trace": null,
        "position": null,
        "reason": null,
        "bound": Vec::from_iter(bounds.clone().map(|((source, most), kept)| json!({ "source": source.to_string(), "bytes": most, "kept": kept }))),
        "paths": report.paths,
        "effort": effort_json(&report.effort),
    });
    let effort = effort_text(&report.effort);
    let (verdict, text) = match &report.verdict {
        Verdict::Reached(reaching_run) => {
            let (saved, trace) = (
                search.save_input(&job, &reaching_run.input)?,
                search.save_trace(&reaching_run.trial, "reached.ttd")?,
            );
            let position = reaching_run.position.to_string();
            let next = next_command(&["ttd", "show", &trace, &position]);
            (document["input"], document["trace"], document["position"]) =
                (saved.json(), json!(trace), json!(position));
            let how =
                if reaching_run.input == job.seed { ", on the input as it was given" } else { "" };
            let (heading, command) =
                (paint(HEADING, format!("Reached {title}{how}")), saved.command(&program.path));
            (
                "reached",
                format!(
                    "{heading}\n{}  {command}\n\n{effort}{next}",
                    changes(&job, &reaching_run.input)
                ),
            )
        }
        Verdict::Unreachable => {
            let each = bounds.map(|((source, most), kept)| {
                let start = if *kept > 0 {
                    format!(" that begins with the same {kept}")
                } else {
                    String::new()
                };
                format!(
                    "{} of up to {}{start}",
                    printable(&source.to_string()),
                    counted(*most, "byte")
                )
            });
            let assuming = if goal.assumptions.is_empty() { "" } else { ", under the assumptions" };
            let paths = counted(report.paths as usize, "path");
            let reason = format!(
                "for any {}{assuming}: {paths}, all closed",
                Vec::from_iter(each).join(" and ")
            );
            document["reason"] = json!(reason);
            (
                "unreachable",
                format!("{}, {reason}.\n{effort}", paint(HEADING, format!("Unreachable: {title}"))),
            )
        }
        Verdict::Unknown(reason) => {
            document["reason"] = json!(reason);
            (
                "unknown",
                format!(
                    "{}: {}.\n{effort}",
                    paint(HEADING, format!("Unknown whether {title} can be reached")),
                    printable(reason)
                ),
            )
        }
    };
    document["verdict"] = json!(verdict);
    finish(&search, &document, &text)?;
    Ok(u8::from(verdict != "reached"))
}
