//! Records a fault's test on two saves, and opens the runs in a window of their own.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use egui::{Context, RichText, Ui};
use ttd_debugger::Progress;
use ttd_debugger::fault::{FailingTest, FaultOptions, NarrowingChoice, SaveOrFault};
use ttd_debugger::task::{Fetch, TaskError, TaskResult};
use ttd_history::{RecordedPair, Store};

use crate::theme::Palette;

pub struct Comparing(Fetch<Child>);

impl Comparing {
    pub fn start(context: &Context, ttd: &Path, project: &Path, fault: usize) -> Self {
        let (ttd, project) = (ttd.to_owned(), project.to_owned());
        Self(Fetch::Waiting(crate::work_for(context).start("Starting", move |job| {
            let pair = record(&ttd, &project, fault, job.progress())?;
            // A process can have only one window's event loop.
            let mut command = Command::new(&ttd);
            command.arg("gui").args([pair.failing, pair.passing]).stdin(Stdio::null());
            Ok(command.spawn()?)
        })))
    }

    pub fn poll(&mut self) {
        self.0.poll();
        if let Fetch::Ready(window) = &mut self.0
            && let Ok(Some(status)) = window.try_wait()
            && !status.success()
        {
            let advice = "`ttd history diff` in a terminal says why";
            self.0 = Fetch::Failed(TaskError::failed(format!(
                "the window ended with {status}; {advice}"
            )));
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.0.is_over()
    }

    pub fn show(&self, ui: &mut Ui) {
        match &self.0 {
            Fetch::Waiting(task) => {
                ui.spinner();
                ui.weak(task.job.activity());
            }
            Fetch::Failed(trouble) => {
                ui.label(RichText::new(trouble.text()).color(Palette::of(ui).alarm));
            }
            Fetch::Unasked | Fetch::Ready(_) => {}
        }
    }
}

fn record(
    ttd: &Path,
    project: &Path,
    fault: usize,
    progress: &Progress,
) -> TaskResult<RecordedPair> {
    let (store, warn) = (Store::open(project)?, &|warning: &str| progress.announce(warning));
    let options = FaultOptions { ttd, narrowing: NarrowingChoice::Skip, progress, warn };
    let examined = FailingTest::choose(&store, Some(SaveOrFault::Fault(fault)), "")
        .and_then(|failing| failing.examine(store, &options, &mut |_| Ok(())))
        .map_err(|error| TaskError::failed(format!("{error:#}")))?;
    examined.recordings.ok_or_else(|| TaskError::failed("this fault has no runs to compare"))
}
