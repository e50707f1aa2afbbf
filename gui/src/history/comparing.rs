//! Records a fault's test on two saves, and opens the runs in a window of their own.

use std::path::Path;
use std::process::{Command, Stdio};

use egui::{Context, RichText, Ui};
use ttd_debugger::fault::record_pair;
use ttd_debugger::task::{Fetch, Trouble};

use crate::theme::Palette;

pub struct Comparing(Fetch<()>);

impl Comparing {
    pub fn start(context: &Context, ttd: &Path, project: &Path, fault: usize) -> Self {
        let (ttd, project) = (ttd.to_owned(), project.to_owned());
        Self(Fetch::Waiting(crate::work_for(context).start("Starting", move |job| {
            let pair = record_pair(&ttd, &project, fault, job.progress());
            let pair = pair.map_err(|error| Trouble::failed(format!("{error:#}")))?;
            // A process can have only one window's event loop.
            let mut command = Command::new(&ttd);
            command.arg("gui").args([pair.failing, pair.passing]).stdin(Stdio::null());
            let mut window = command.spawn()?;
            std::thread::spawn(move || window.wait());
            Ok(())
        })))
    }

    pub fn poll(&mut self) {
        self.0.poll();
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
            Fetch::Unasked | Fetch::Ready(()) => {}
        }
    }
}
