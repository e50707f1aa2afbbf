//! Sessions that stay open from one question to the next, with their checkpoints and parsed debug info.

use std::os::unix::fs::MetadataExt;

use ttd_replayer::recording::{Library, Recording};
use ttd_replayer::session::{Session, SessionOptions, When};
use ttd_trace_format::ImageId;

use crate::ChoiceError;
use crate::opening::choose_image;

/// Each holds up to a budget of memory.
const MOST_SESSIONS: usize = 3;

/// A run of a trace, as that file was at one time.
#[derive(PartialEq)]
struct RunVersion {
    name: String,
    file: Option<(u64, u64, u64, i64, i64)>,
}

impl RunVersion {
    fn of(recording: &Recording) -> Self {
        let file = recording.trace().file().metadata().ok();
        let file = file.map(|it| (it.dev(), it.ino(), it.len(), it.mtime(), it.mtime_nsec()));
        Self { name: recording.name(), file }
    }
}

#[derive(Default)]
pub struct OpenSessions {
    /// With what stands for the options that it reads traces with.
    library: Option<(String, Library)>,
    /// The one that was used last comes last.
    sessions: Vec<(RunVersion, ImageId, Option<u64>, Session)>,
}

impl OpenSessions {
    /// The library of the last question if that had the same `options`, or else a `new` one.
    pub fn library<E>(
        &mut self,
        options: String,
        new: impl FnOnce() -> Result<Library, E>,
    ) -> Result<Library, E> {
        match &self.library {
            Some((known, library)) if *known == options => Ok(library.clone()),
            _ => {
                self.sessions.clear();
                Ok(self.library.insert((options, new()?)).1.clone())
            }
        }
    }

    /// As [`crate::open_session`], but its cursor may be anywhere.
    pub fn session(
        &mut self,
        recording: &Recording,
        process: Option<&str>,
        when: Option<&When>,
        options: &SessionOptions,
    ) -> Result<&mut Session, ChoiceError> {
        let (run, image) = (RunVersion::of(recording), choose_image(recording, process, when)?);
        self.sessions.retain(|(known, ..)| known.name != run.name || *known == run);
        let is_it = |it: &mut (_, _, _, _)| (&it.0, it.1, it.2) == (&run, image, options.memory);
        let known = self.sessions.extract_if(.., is_it).next();
        self.sessions.drain(..(self.sessions.len() + 1).saturating_sub(MOST_SESSIONS));
        let session =
            known.map_or_else(|| Session::open(recording, image, options), |it| Ok(it.3))?;
        Ok(&mut self.sessions.push_mut((run, image, options.memory, session)).3)
    }

    /// For when their memory is needed, or a worker has been lost.
    pub fn close_all(&mut self) {
        self.sessions.clear();
    }
}
