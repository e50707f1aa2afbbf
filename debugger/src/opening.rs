//! From a run and what the user chose in it to a session.

use ttd_replayer::recording::Recording;
use ttd_replayer::session::{Session, SessionError, SessionOptions, When};

/// The user's choice of a process or a thread cannot be met.
#[derive(Debug, thiserror::Error)]
pub enum ChoiceError {
    #[error("that position is in another process; drop --process")]
    OtherProcess,
    #[error("there is no thread {wanted}; the process had {}", if *count == 1 { "only thread 1".into() } else { format!("1 to {count}") })]
    Thread { wanted: u32, count: usize },
    #[error(transparent)]
    Recording(#[from] ttd_replayer::recording::Error),
    #[error(transparent)]
    Session(#[from] SessionError),
}

/// A session at the start of `process`: a number, an id or a program's name. Without one it is in
/// the process that `when` names, or else in the one that commands choose by default.
pub fn open_session(
    recording: &Recording,
    process: Option<&str>,
    when: Option<&When>,
    options: &SessionOptions,
) -> Result<Session, ChoiceError> {
    let image = match (when.and_then(When::image), process) {
        (Some(image), None) => image,
        (Some(image), Some(_)) => {
            let chosen = recording.images_of_process(recording.choose_image(process)?);
            chosen.contains(&image).then_some(image).ok_or(ChoiceError::OtherProcess)?
        }
        (None, _) => recording.choose_image(process)?,
    };
    Ok(Session::open(recording, image, options)?)
}
