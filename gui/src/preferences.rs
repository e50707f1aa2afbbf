//! The layout, and whatever else is remembered from one window to the next.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::forms::RecordingWish;

const MOST_RECENT: usize = 6;
/// A command or an expression that the user typed may hold a secret.
pub const PRIVATE: u32 = 0o600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Centre {
    Source,
    Execution,
    Both,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preferences {
    /// In points, before `zoom`.
    pub size: [f32; 2],
    pub zoom: f32,
    /// By default, as the desktop is.
    pub is_dark: Option<bool>,
    /// By default the source.
    pub centre: Option<Centre>,
    pub prefers_att: bool,
    /// The share that the first of two neighbours has: code above the rest, source above
    /// execution, and state beside the lists.
    pub code_share: f32,
    pub source_share: f32,
    pub state_share: f32,
    /// The traces that were opened together, the latest first.
    pub recent: Vec<Vec<String>>,
    pub last_recording: RecordingWish,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            size: [1440.0, 900.0],
            zoom: 1.0,
            is_dark: None,
            centre: None,
            prefers_att: false,
            code_share: 0.6,
            source_share: 0.56,
            state_share: 0.54,
            recent: Vec::new(),
            last_recording: RecordingWish::default(),
        }
    }
}

impl Preferences {
    pub fn usual_path() -> Option<PathBuf> {
        let folder = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
        let state = folder("XDG_STATE_HOME").or_else(|| Some(folder("HOME")?.join(".local/state")));
        Some(state?.join("ttd/window.json"))
    }

    /// A file that is missing or spoilt gives the defaults: nothing in it is worth a complaint.
    pub fn load(path: Option<&Path>) -> Self {
        let read = |path| serde_json::from_slice::<Self>(&std::fs::read(path).ok()?).ok();
        let loaded = path.and_then(read).unwrap_or_default();
        let size = loaded.size.map(|side| side.clamp(480.0, 8000.0));
        Self { size, zoom: loaded.zoom.clamp(0.5, 3.0), ..loaded }
    }

    pub fn add_recent(&mut self, traces: &[PathBuf]) {
        let whole =
            |path: &PathBuf| std::path::absolute(path).ok()?.into_os_string().into_string().ok();
        if let Some(traces) = traces.iter().map(whole).collect() {
            self.recent.retain(|known| *known != traces);
            self.recent.insert(0, traces);
            self.recent.truncate(MOST_RECENT);
        }
    }

    pub fn save(&self, path: &Path) -> std::io::Result<()> {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        replace_file(path, &serde_json::to_vec_pretty(self)?, PRIVATE)
    }
}

/// Leaves either the old contents or the new.
pub fn replace_file(path: &Path, contents: &[u8], mode: u32) -> std::io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let usual = std::fs::Permissions::from_mode(mode);
    let mut file = tempfile::Builder::new().permissions(usual).tempfile_in(folder)?;
    file.write_all(contents)?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
