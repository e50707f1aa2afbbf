//! What a user's own settings ask of ctest, which `ttd` must not override.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Invocation;
use crate::arguments::{has_any, value_of};

const PRESET_FILES: [&str; 2] = ["CMakePresets.json", "CMakeUserPresets.json"];
/// The line with which `include(CTest)` sets no limit of the user's.
const USUAL_TIMEOUT: &str = "TimeOut: 1500";

pub struct OwnSettings {
    pub has_timeout: bool,
    /// The files that its report may go to. A relative one is in the folder of the tests.
    pub reports: Vec<PathBuf>,
}

/// The preset of that name, and those that it inherits from.
fn lineage(presets: &[Value], name: &str, depth: usize) -> Vec<Value> {
    const DEEPEST: usize = 16;
    let Some(preset) = presets.iter().find(|it| it["name"] == name && depth < DEEPEST) else {
        return Vec::new();
    };
    let parents = preset["inherits"]
        .as_array()
        .map_or(std::slice::from_ref(&preset["inherits"]), Vec::as_slice);
    let inherited =
        parents.iter().filter_map(Value::as_str).flat_map(|it| lineage(presets, it, depth + 1));
    [preset.clone()].into_iter().chain(inherited).collect()
}

impl OwnSettings {
    pub fn of(command: &Invocation, test_folder: &Path) -> Self {
        let read =
            |path: PathBuf| ttd_text::saved::decode(&std::fs::read(path).unwrap_or_default());
        let name = value_of(&command.words, &["--preset"]).map(|it| it.to_string_lossy());
        let files = PRESET_FILES.iter().filter(|_| name.is_some());
        let files = files.filter_map(|file| {
            serde_json::from_str::<Value>(&read(command.folder.join(file))).ok()
        });
        let all = Vec::from_iter(
            files.flat_map(|it| it["testPresets"].as_array().cloned().unwrap_or_default()),
        );
        let name = name.unwrap_or_default();
        let presets = lineage(&all, &name, 0);
        let of_presets =
            presets.iter().filter_map(|it| it["output"]["outputJUnitFile"].as_str()).map(|path| {
                PathBuf::from(
                    path.replace("${sourceDir}", &command.folder.to_string_lossy())
                        .replace("${presetName}", &name),
                )
            });
        let dashboard = read(test_folder.join("DartConfiguration.tcl"));
        Self {
            has_timeout: has_any(&command.words, &["--timeout"])
                || presets.iter().any(|preset| !preset["execution"]["timeout"].is_null())
                || dashboard.lines().any(|line| {
                    line.starts_with("TimeOut: ")
                        && line.trim() != USUAL_TIMEOUT
                        && line.trim() != "TimeOut:"
                }),
            reports: value_of(&command.words, &["--output-junit"])
                .map(PathBuf::from)
                .into_iter()
                .chain(of_presets)
                .collect(),
        }
    }
}
