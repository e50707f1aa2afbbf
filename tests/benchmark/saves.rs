//! `cargo bench --bench saves`: how soon `ttd watch` stores a save in a large tree, and what that
//! costs on disk. Only a wrong result fails the benchmark, never a time.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const TTD: &str = env!("CARGO_BIN_EXE_ttd");
const FILES: usize = 10_000;
const FILE_SIZE: usize = 8192;
const SAVES: usize = 60;

/// Returns the file that it saved.
type Save = fn(&Path, &[u8]) -> std::io::Result<PathBuf>;

const WAYS: [(&str, Save); 3] = [
    ("In place", |path, bytes| fs::write(path, bytes).map(|()| path.into())),
    ("By rename", |path, bytes| {
        let temporary = path.with_extension("c.new");
        fs::write(&temporary, bytes)?;
        fs::rename(temporary, path).map(|()| path.into())
    }),
    ("A new file", |path, bytes| {
        let new = path.with_extension("h");
        fs::write(&new, bytes).map(|()| new)
    }),
];

fn main() -> Result<()> {
    let folder = tempfile::tempdir().context("cannot make a folder for the tree")?;
    let project = folder.path().join("project");
    let mut random = fastrand::Rng::with_seed(1);
    // Random bytes, so that compression hides nothing.
    let mut content = || {
        let mut bytes = vec![0; FILE_SIZE];
        random.fill(&mut bytes);
        bytes
    };
    let path = |index: usize| {
        project.join(format!("part{}/unit{}/file{index}.c", index % 20, index % 500))
    };
    for index in 0..FILES {
        fs::create_dir_all(path(index).parent().context("a file has a folder")?)?;
        fs::write(path(index), content())?;
    }

    let started = Instant::now();
    let mut watch = Command::new(TTD);
    watch.arg("watch").arg(&project).env("XDG_CACHE_HOME", folder.path().join("cache"));
    let mut watcher = watch.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    // It announces a save once that is in the file.
    let mut lines = BufReader::new(watcher.stdout.take().context("it has no output")?).lines();
    let mut announced = || lines.next().context("the watcher stopped");
    let mut measure = || {
        announced()??;
        println!(
            "The first snapshot of {FILES} files of {FILE_SIZE} bytes: {:.2?}\n",
            started.elapsed()
        );
        println!(
            "| Save | Median | 95th percentile | Slowest | Bytes stored |\n|---|--:|--:|--:|--:|"
        );
        let size = || fs::metadata(project.join(".ttd/history")).map(|file| file.len());
        let mut last = None;
        for (name, save) in WAYS {
            std::thread::sleep(Duration::from_secs(1));
            let (before, mut times) = (size()?, Vec::new());
            for index in (0..FILES).step_by(FILES / SAVES).take(SAVES) {
                let (bytes, started) = (content(), Instant::now());
                last = Some((save(&path(index), &bytes)?, bytes));
                announced()??;
                times.push(started.elapsed());
                std::thread::sleep(Duration::from_millis(50));
            }
            times.sort();
            let [median, high, slowest] =
                [50, 95, 100].map(|part| times[SAVES * part / 100 - 1].as_millis());
            let bytes = (size()? - before) / SAVES as u64;
            println!("| {name} | {median} ms | {high} ms | {slowest} ms | {bytes} |");
        }
        last.context("nothing was saved")
    };
    let measured = measure();
    watcher.kill()?;
    watcher.wait()?;
    let (saved, bytes) = measured?;

    let (copy, id) = (folder.path().join("copy"), (1 + WAYS.len() * SAVES).to_string());
    let mut export = Command::new(TTD);
    export.args(["history", "export", &id]).arg(&copy).current_dir(&project).stderr(Stdio::null());
    ensure!(export.status()?.success(), "the last save cannot be exported");
    ensure!(fs::read(copy.join(saved.strip_prefix(&project)?))? == bytes, "the last save is wrong");
    Ok(())
}
