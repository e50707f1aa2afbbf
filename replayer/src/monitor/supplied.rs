//! The monitors that a user need not write: the ready ones, and those that a trace holds.

use std::path::Path;

use super::{Monitor, MonitorAuthor, MonitorError};
use crate::recording::Recording;

const READY: [(&str, &str); 4] = [
    ("use-after-close", include_str!("ready/use-after-close.toml")),
    ("use-after-fclose", include_str!("ready/use-after-fclose.toml")),
    ("double-free", include_str!("ready/double-free.toml")),
    ("unlock-without-lock", include_str!("ready/unlock-without-lock.toml")),
];

impl Monitor {
    /// The name and the file of each ready monitor.
    pub fn ready_files() -> &'static [(&'static str, &'static str)] {
        &READY
    }

    pub fn ready() -> Result<Vec<Self>, MonitorError> {
        READY
            .iter()
            .map(|(name, text)| Self::by(MonitorAuthor::Ttd, name, text.as_bytes()))
            .collect()
    }

    fn by(author: MonitorAuthor, origin: &str, bytes: &[u8]) -> Result<Self, MonitorError> {
        Ok(Self { author, ..Self::parse(origin, bytes)? })
    }

    /// A file, or else the ready monitor of that name.
    pub fn named(word: &Path) -> Result<Self, MonitorError> {
        let is_ready = READY.iter().any(|(name, _)| Path::new(name) == word);
        let monitor = Self::parse(&word.display().to_string(), &Self::file_named(word)?)?;
        Ok(if is_ready { Self { author: MonitorAuthor::Ttd, ..monitor } } else { monitor })
    }

    /// The text behind [`Self::named`].
    pub fn file_named(word: &Path) -> Result<Vec<u8>, MonitorError> {
        match READY.iter().find(|(name, _)| Path::new(name) == word) {
            // A program may well have the name of the mistake that it makes.
            Some((_, text)) => Ok(text.as_bytes().to_vec()),
            None if word.exists() => Self::contents_of(word),
            None => Err(MonitorError::new(format!(
                "{} is neither a file nor a ready monitor ({})",
                word.display(),
                READY.map(|(name, _)| name).join(", ")
            ))),
        }
    }

    /// Those that were packed with a run, or that came with a binary that it loaded.
    pub fn stored(recording: &Recording) -> Result<Vec<Self>, MonitorError> {
        let stored = recording.trace().monitors_of(recording.run());
        stored.map(|file| Self::by(MonitorAuthor::Trace, &file.path, &file.contents)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ready_monitor_loads() {
        assert_eq!(Monitor::ready().map(|all| all.len()), Ok(READY.len()));
    }
}
