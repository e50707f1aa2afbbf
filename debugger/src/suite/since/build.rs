//! Builds the tests in a scratch tree, as the user's own were built.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use ttd_replayer::recording::is_system_path;
use ttd_suites::{BuildTool, Invocation, TestProgram};

use super::tree::ScratchTree;
use crate::suite::SuiteRun;

const CMAKE_CACHE: &str = "CMakeCache.txt";
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// They lead to the user's repository, as they do in a hook.
const GIT_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

/// By the names that the suite gives them. One that a build lacks is `None`.
type Programs = HashMap<String, Option<TestProgram>>;

pub struct ScratchBuild<'a> {
    run: &'a SuiteRun,
    /// The suite's command, moved to the scratch tree.
    command: Invocation,
    /// What must run before it, if the runner builds nothing.
    steps: Vec<Invocation>,
    /// For the version of the tree that was built last: why that failed, or the programs found so far.
    built: Option<(u64, Result<Programs, String>)>,
}

fn jobs() -> String {
    std::thread::available_parallelism().map_or(1, std::num::NonZero::get).to_string()
}

impl<'a> ScratchBuild<'a> {
    /// `failed` is the program of a test that failed, which may show where the user's build is.
    pub fn new(
        run: &'a SuiteRun,
        failed: Option<&TestProgram>,
        tree: &ScratchTree,
    ) -> Result<Self> {
        let tool = run.runner.build_tool(&run.command);
        let starts = match &tool {
            BuildTool::Runner => Vec::new(),
            BuildTool::Separate(folder) => {
                let program = failed.and_then(|it| it.command.program_file());
                [folder.clone()]
                    .into_iter()
                    .chain(program)
                    .filter_map(|it| it.canonicalize().ok())
                    .collect()
            }
        };
        let cmake_folder =
            starts.iter().flat_map(|it| it.ancestors()).find(|it| it.join(CMAKE_CACHE).is_file());
        let folders = Vec::from_iter([tree.top()].into_iter().chain(cmake_folder));

        // An absolute path may come to the project through a link.
        let moved = |word: &OsString| {
            let real = Path::new(word).canonicalize().ok().filter(|it| {
                Path::new(word).is_absolute() && folders.iter().any(|top| it.starts_with(top))
            });
            tree.moved(real.as_ref().map_or(word.as_os_str(), |it| it.as_os_str()), &folders)
        };
        let command = run.command.with_words(run.command.words.iter().map(moved));
        let mut command = ttd_suites::with_target_folder(&command, &tree.base.join("target"));
        command.folder = tree.place_of(&command.folder);
        std::fs::create_dir_all(&command.folder)?;
        for name in GIT_VARIABLES.into_iter().filter(|name| std::env::var_os(name).is_some()) {
            command = command.with_variable(name, tree.base.join("no-repository"));
        }
        // Without it, Cargo would choose the versions of the dependencies afresh.
        for folder in run.command.folder.ancestors().take_while(|it| it.starts_with(tree.top())) {
            let (lock, copy) =
                (folder.join("Cargo.lock"), tree.place_of(folder).join("Cargo.lock"));
            if lock.is_file() && copy.symlink_metadata().is_err() {
                std::fs::copy(lock, copy)?;
            }
        }

        let has_makefile = MAKEFILES.iter().any(|name| command.folder.join(name).is_file());
        let is_built_apart =
            run.command.program_file().is_some_and(|it| it.starts_with(tree.top()))
                && command.program_file().is_none();
        let steps = match (&run.options.build, cmake_folder, tool) {
            (Some(build), ..) => vec![command.with_words(["/bin/sh", "-c", build])],
            (None, Some(folder), _) => cmake_steps(&command, folder, tree, &folders)?,
            (None, None, BuildTool::Runner) => Vec::new(),
            // A makefile seldom lists every header, so all is made each time.
            (None, None, _) if has_makefile => {
                let target = run.command.words[..1].iter().filter(|_| is_built_apart);
                vec![command.with_words(["make", "--always-make", "--jobs", &jobs()]).and(target)]
            }
            (None, None, _) if !is_built_apart => Vec::new(),
            (None, None, _) => {
                bail!("ttd cannot tell how the tests are built; give the command with --build")
            }
        };
        Ok(Self { run, command, steps, built: None })
    }

    /// The program of that name in the tree as it is now. It is an error if the tree cannot be built.
    pub fn program(&mut self, tree: &ScratchTree, name: &str) -> Result<Option<TestProgram>> {
        let SuiteRun { launcher, runner, .. } = self.run;
        self.built.take_if(|(version, _)| *version != tree.version);
        let (_, programs) = self.built.get_or_insert_with(|| {
            let built = self.steps.iter().try_for_each(|step| launcher.output_of(step).map(drop));
            (tree.version, built.map(|()| HashMap::new()).map_err(|error| format!("{error:#}")))
        });
        let programs = programs.as_mut().map_err(|message| anyhow!("{message}"))?;
        if !programs.contains_key(name) {
            let program = runner.find_program(launcher, &self.command, name)?;
            let is_users_own = |file: &PathBuf| {
                !tree.base.parent().is_some_and(|it| file.starts_with(it))
                    && !is_system_path(file.as_os_str().as_encoded_bytes())
            };
            if let Some(file) =
                program.as_ref().and_then(|it| it.command.program_file()).filter(is_users_own)
            {
                bail!(
                    "{} is outside the repository, so it would not be built again",
                    file.display()
                );
            }
            programs.insert(name.into(), program);
        }
        Ok(programs[name].clone())
    }
}

/// Configures a new build folder with the settings of the user's, and builds it.
fn cmake_steps(
    command: &Invocation,
    folder: &Path,
    tree: &ScratchTree,
    moved: &[&Path],
) -> Result<Vec<Invocation>> {
    let cache = ttd_text::saved::decode(&std::fs::read(folder.join(CMAKE_CACHE))?);
    let entries = cache.lines().filter(|line| !line.starts_with(['#', '/'])).filter_map(|line| {
        let (key, value) = line.split_once('=')?;
        key.rsplit_once(':').map(|(name, kind)| (name, kind, value))
    });
    let internal = |wanted| {
        entries
            .clone()
            .find(|it| it.0 == wanted)
            .map(|it| it.2)
            .with_context(|| format!("{CMAKE_CACHE} has no {wanted}"))
    };
    let source = PathBuf::from(tree.moved(internal("CMAKE_HOME_DIRECTORY")?.as_ref(), moved));
    anyhow::ensure!(
        source.starts_with(&tree.base),
        "the sources of {} are not in this repository",
        folder.display()
    );
    let build = tree.place_of(folder);
    let mut configure = command
        .with_words(["cmake", "-G", internal("CMAKE_GENERATOR")?, "-S"])
        .and([&source])
        .and(["-B"])
        .and([&build]);
    for (name, kind, value) in entries.clone().filter(|it| !["INTERNAL", "STATIC"].contains(&it.1))
    {
        let copy = tree.moved(value.as_ref(), moved);
        // A file that git does not have, such as a package manager's toolchain, is only read.
        let is_missing = Path::new(value).is_file() && !Path::new(&copy).exists();
        let mut setting = OsString::from(format!("-D{name}:{kind}="));
        setting.push(if is_missing { value.into() } else { copy });
        configure.words.push(setting);
    }
    // What FetchContent has downloaded need not be downloaded again.
    for fetched in folder.join("_deps").read_dir().into_iter().flatten().flatten() {
        if let Some(name) = fetched.file_name().to_str().and_then(|it| it.strip_suffix("-src")) {
            let mut setting =
                OsString::from(format!("-DFETCHCONTENT_SOURCE_DIR_{}=", name.to_uppercase()));
            setting.push(fetched.path());
            configure.words.push(setting);
        }
    }
    Ok(vec![
        configure,
        command.with_words(["cmake", "--build"]).and([&build]).and(["--parallel", &jobs()]),
    ])
}
