//! Changes the notes of a run. The trace is never written to: a copy with the new notes takes its name,
//! once that copy is whole and on the disk.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ttd_replayer::recording::Recording;
use ttd_trace_format::{MomentNote, Position, Trace};

pub fn new_note(
    position: Position,
    source: Option<(&str, u32)>,
    function: Option<String>,
    text: &str,
) -> MomentNote {
    let (Position { image, tick, pc }, source) =
        (position, source.map(|(file, line)| (file.into(), line)));
    MomentNote { run: 0, image, tick, pc, source, function, text: text.trim().into() }
}

/// The trace as it is now, which nobody else changes the notes of while it is open.
fn locked(path: &Path) -> Result<Trace> {
    loop {
        let file = File::open(path)?;
        file.lock()?;
        // Whoever held the lock may have replaced the file.
        if file.metadata()?.ino() == path.metadata()?.ino() {
            return Ok(Trace::from_file(file)?);
        }
    }
}

/// `change` gets the notes that the file has now, which may be more than the recording was opened with.
/// Returns those that it then has.
pub fn change(
    recording: &Recording,
    change: impl FnOnce(&mut Vec<MomentNote>) -> Result<()>,
) -> Result<Vec<MomentNote>> {
    let rewrite = || {
        let path = recording.path().canonicalize()?;
        let (trace, index) = (locked(&path)?, recording.run_index());
        ensure!(
            trace.identity() == recording.trace().identity(),
            "it has been recorded again since it was opened"
        );
        ensure!(
            trace.damage().is_none(),
            "it is incomplete; `ttd pack` makes a whole trace of it, which can take notes"
        );
        let permissions = trace.file().metadata()?.permissions();
        ensure!(!permissions.readonly(), "it is read-only");
        let mut notes = trace.runs()[index].notes.clone();
        change(&mut notes)?;
        notes.sort_by_key(MomentNote::position);

        let staged =
            tempfile::Builder::new().prefix(".ttd-").tempfile_in(path.parent().unwrap_or(&path))?;
        trace.copy_with_notes(index, &notes, staged.reopen()?)?.sync_all()?;
        let copy = Trace::open(staged.path())?;
        ensure!(copy.identity() == trace.identity(), "its copy came out different");
        fs::set_permissions(staged.path(), permissions)?;
        staged.persist(&path)?;
        Ok(copy.runs()[index].notes.clone())
    };
    rewrite()
        .with_context(|| format!("the notes of {} were not changed", recording.path().display()))
}
