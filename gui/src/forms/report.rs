//! Packs the open runs with their notes. The pack is first a draft, of which the sender reads what it holds.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;
use ttd_debugger::Library;
use ttd_debugger::pack::{self, Options, Report};
use ttd_debugger::task::TaskError;

use super::Form;
use crate::chooser::typed_path;
use crate::model::{Action, AppState};
use crate::opening::OpenRequest;

const DRAFT: &str = "draft.ttd";

pub struct DraftReport {
    folder: TempDir,
    output: PathBuf,
    contents: String,
}

pub fn form(app: &AppState, opened: &OpenRequest) -> Form {
    // With fewer passing runs, the reader would get another diagnosis.
    let others =
        app.compared.comparison().into_iter().flat_map(|it| &it.neighbours).map(|it| &it.recording);
    let mut seen = HashSet::new();
    let names =
        app.runs.iter().map(|run| &run.recording).chain(others).map(|it| PathBuf::from(it.name()));
    let traces = Vec::from_iter(names.filter(|name| seen.insert(name.clone())));
    let library = Library::new(opened.request.reading.clone());
    let near = if opened.is_lasting() {
        app.runs[0].recording.path().with_file_name("report.ttd")
    } else {
        "report.ttd".into()
    };
    let form = Form::new("Save a report").field("What went wrong", "", "").field(
        "File",
        "",
        near.to_string_lossy(),
    );
    form.field("Keep", "the names of credentials to send all the same", "").on(
        "Show what it holds",
        move |texts, work, _| {
            let (folder, output) =
                (tempfile::Builder::new().prefix("ttd-report-").tempdir()?, typed_path(&texts[1]));
            let (notes, keep) =
                (vec![texts[0].clone()], texts[2].split_whitespace().map(Into::into).collect());
            let (library, options) = (
                library.clone(),
                Options {
                    notes,
                    keep,
                    ..Options::usual(traces.clone(), folder.path().join(DRAFT))
                },
            );
            Ok(work.start("Packing the runs", move |_| {
                let (sender, warnings) = std::sync::mpsc::channel();
                let warn = |text: &str| _ = sender.send(format!("Warning: {text}.\n"));
                let mut pack = pack::pack(&library, &options, &warn).map_err(TaskError::in_full)?;
                pack.trace = output.to_string_lossy().into();
                let report = Report { pack: &pack, lists_all: true, paint: |_, text| text.into() };
                let contents = String::from_iter(warnings.try_iter()) + &report.to_string();
                Ok(Action::PreviewReport(DraftReport { folder, output, contents }.into()))
            }))
        },
    )
}

pub fn preview(draft: Arc<DraftReport>) -> Form {
    let verb = if draft.output.exists() { "Replace that file" } else { "Save" };
    let form = Form { text: draft.contents.clone(), ..Form::new("Nothing has been written yet") };
    form.on(verb, move |_, work, _| {
        let draft = draft.clone();
        Ok(work.start("Saving the report", move |_| {
            pack::publish(&draft.folder.path().join(DRAFT), &draft.output)
                .map_err(TaskError::in_full)?;
            Ok(Action::Remark(format!("Saved {}.", draft.output.display())))
        }))
    })
}
