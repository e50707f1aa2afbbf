//! Records a program on one input, confined to a scratch folder.

mod confine;
mod mirror;
mod varied_files;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempPath;
use ttd_analysis::dataflow::instructions::RegisterSlot;
use ttd_children::ChildRecording;
use ttd_replayer::recording::Recording;
use ttd_replayer::session::{ImageReplay, Session, SessionOptions};
use ttd_text::shell_words;
use ttd_trace_format::{Address, Ending, ImageId, Verdict};

pub use self::confine::confine;
use self::varied_files::{FileUses, VariedFile, resolved};
use crate::job::Judge;
use crate::path::{FollowRequest, Path as PathCondition, Routine};
use crate::{Error, SearchJob, SearchSettings, SearchedProgram, VariedInput, VariedSource, refuse};

/// Of glibc's.
fn routine(name: &str) -> Option<Routine> {
    Some(match name.trim_start_matches("__isoc23_") {
        "printf" | "vprintf" | "__printf_chk" | "puts" | "putchar" => Routine::Print(None),
        "fprintf" | "vfprintf" | "__fprintf_chk" | "__vfprintf_chk" => {
            Routine::Print(Some(RegisterSlot::RDI.0))
        }
        "fputs" | "fputc" | "putc" => Routine::Print(Some(RegisterSlot::RSI.0)),
        "fwrite" => Routine::Print(Some(RegisterSlot::RCX.0)),
        "strtol" | "strtoul" | "__strtol_internal" | "__strtoul_internal" => Routine::ParseInteger,
        _ => return None,
    })
}

pub struct Trial {
    pub recording: Recording,
    pub image: ImageId,
    pub ending: Ending,
    /// A digest of its standard output.
    output: u128,
    pub(crate) file: TempPath,
    file_uses: FileUses,
}

impl Trial {
    /// `folder` is made afresh. The run gets the clock and the random bytes of `like`.
    /// `streams` take the place of its standard input and output, which are otherwise files.
    pub(crate) fn run(
        settings: &SearchSettings,
        folder: &Path,
        job: &SearchJob,
        program: &SearchedProgram,
        input: &VariedInput,
        like: Option<&Self>,
        streams: Option<[Stdio; 2]>,
    ) -> Result<Self, Error> {
        let [trace, stdin, stdout, stderr] =
            ["run.ttd", "stdin", "stdout", "stderr"].map(|it| folder.join(it));
        let (mut work, mut files) = Default::default();
        let is_confined = !settings.library.options().sandbox.is_optional;
        let verdict_flags: Vec<OsString> = match &job.judge {
            Judge::ExitStatus => Vec::new(),
            Judge::AlwaysFails => vec!["--verdict=fail".into()],
            Judge::Check(command) => {
                let mut flag = OsString::from(format!(
                    "--check=TTD_STDIN={}\n",
                    shell_words(&[stdin.as_os_str().as_bytes()])
                ));
                flag.push(command);
                vec![flag]
            }
        };
        let child = ChildRecording {
            verdict_flags: &verdict_flags,
            ttd: &std::env::current_exe()?,
            trace: &trace,
            timeout: settings.timeout,
            like: like.map(|like| &*like.file),
            confine_to: is_confined.then_some(folder),
        };
        settings.cleanup.run(|| {
            let _ = fs::remove_dir_all(folder);
            fs::create_dir_all(folder.join("tmp"))?;
            let arguments;
            (work, files, arguments) = prepare_folder(folder, job, program, input)?;
            fs::write(&stdin, job.standard_input(input).unwrap_or_default())?;
            let mut command = child.command();
            ttd_recorder::with_inherited_signals(&mut command);
            command.arg(&program.path).args(arguments).current_dir(&work);
            command
                .env("PWD", &work)
                .env("TMPDIR", folder.join("tmp"))
                .envs(program.environment.iter().cloned());
            let files = [File::open(&stdin)?, File::create(&stdout)?].map(Stdio::from);
            let [input, output] = streams.unwrap_or(files);
            command.stdin(input).stdout(output).stderr(File::create(&stderr)?);
            Ok(command)
        })?;
        let file = tempfile::Builder::new()
            .suffix(".ttd")
            .tempfile_in(folder.parent().unwrap_or(folder))?
            .into_temp_path();
        // A check that cannot be run still leaves a trace.
        if let Judge::Check(command) = &job.judge
            && trace.exists()
            && child.take_refusal().is_some()
        {
            return refuse(format!(
                "--check failed: the shell cannot run `{}` to its end",
                command.display()
            ));
        }
        child.outcome().or_else(|failure| refuse(failure.to_string()))?;
        fs::rename(&trace, &file)?;
        let recording = settings.library.open(&file)?.first_failing().clone();
        let ending = recording.run().end.as_ref().map_or(Ending::Lost, |it| it.ending);
        let image = recording.choose_image(settings.process.as_deref())?;
        Ok(Self {
            image,
            file_uses: varied_files::find_uses(&recording, image, &work, &files)?,
            recording,
            ending,
            output: digest(&stdout)?,
            file,
        })
    }

    /// Whether both gave the same output and status.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        (self.ending, self.output) == (other.ending, other.output)
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.recording.run().verdict() == Verdict::Pass
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        fs::copy(&self.file, path).map(drop)
    }

    pub(crate) fn session(&self) -> Result<Session, Error> {
        Ok(Session::open(&self.recording, self.image, &SessionOptions::default())?)
    }

    pub(crate) fn routines(&self) -> Result<Vec<(Address, Routine)>, Error> {
        let end = self.recording.image(self.image)?.end_tick();
        let layout = self.recording.layout_at(ttd_trace_format::Position {
            image: self.image,
            tick: end,
            pc: Address(0),
        })?;
        let mut routines = Vec::new();
        for loaded in layout.binaries()?.iter().filter(|it| it.binary.name().starts_with("libc.so"))
        {
            for symbol in
                loaded.binary.portable_module().into_iter().flat_map(|it| it.function_symbols())
            {
                routines.extend(
                    routine(symbol.linkage_name())
                        .map(|it| (loaded.to_runtime(symbol.address), it)),
                );
            }
        }
        Ok(routines)
    }

    /// `request` need not have its supplies.
    pub(crate) fn follow(
        &self,
        job: &SearchJob,
        input: &VariedInput,
        request: &FollowRequest,
    ) -> Result<PathCondition, Error> {
        let request = FollowRequest {
            supplies: job.supplies(input, &self.file_uses.calls),
            ..request.clone()
        };
        let options = SessionOptions::default();
        let mut path =
            ImageReplay::open(&self.recording, self.image, &options)?.run_in_worker(&request)?;
        if !path.is_well_formed(job.sources.len()) {
            return refuse("the program spoilt the worker that was following it");
        }
        if self.file_uses.reached_original {
            path.approximations
                .note("the original of a varied file, which it came to by another path");
        }
        if !matches!(self.ending, Ending::Exited(_) | Ending::Signalled(_))
            && path.arrival.is_none()
        {
            path.approximations.note(format!(
                "the rest of a run that {}",
                ttd_replayer::recording::describe_ending(self.ending)
            ));
        }
        Ok(path)
    }
}

/// Makes the working folder and the varied files. Returns that folder, each source's file, and the
/// arguments.
fn prepare_folder(
    folder: &Path,
    job: &SearchJob,
    program: &SearchedProgram,
    input: &VariedInput,
) -> io::Result<(PathBuf, Vec<Option<VariedFile>>, Vec<OsString>)> {
    let (here, copy) = (std::env::current_dir()?, folder.join("work"));
    let files = job
        .sources
        .iter()
        .map(|it| if let VariedSource::File(path) = it { Some(path) } else { None });
    let files = Vec::from_iter(files);
    let words = job.arguments(&job.seed, |_| None);
    let words = words
        .iter()
        .chain([&program.path])
        .chain(program.environment.iter().map(|it| &it.1))
        .map(|it| &**it);
    let ascent =
        words.chain(files.iter().flatten().map(|it| it.as_os_str())).map(mirror::ascent).max();
    let top = here.ancestors().take(ascent.unwrap_or(0) + 1).last().unwrap_or(&here);
    let within =
        |path: &Path| mirror::tidied(&here.join(path)).strip_prefix(top).ok().map(Path::to_owned);
    let relative = Vec::from_iter(
        files.iter().map(|it| it.filter(|path| path.is_relative()).and_then(|path| within(path))),
    );
    let work = within(Path::new("")).unwrap_or_default();
    mirror::mirror(
        top,
        &copy,
        Some(&work),
        &Vec::from_iter(relative.iter().flatten().map(PathBuf::as_path)),
    )?;
    let moved = |index: usize| {
        let name = files[index].filter(|_| relative[index].is_none())?.file_name()?;
        Some(folder.join(index.to_string()).join(name))
    };
    let mut varied = Vec::new();
    for (index, bytes) in input.0.iter().enumerate() {
        let path = relative[index].as_ref().map(|it| copy.join(it)).or_else(|| moved(index));
        if let Some(path) = &path {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, bytes)?;
        }
        varied.push(files[index].zip(path).map(|(original, copy)| VariedFile {
            original: resolved(original),
            copy: resolved(&copy),
        }));
    }
    Ok((mirror::tidied(&copy.join(work)), varied, job.arguments(input, moved)))
}

fn digest(path: &Path) -> io::Result<u128> {
    let (mut digest, mut buffer) = (twox_hash::XxHash3_128::new(), vec![0; 1 << 16]);
    // The program may have removed it.
    let Ok(mut file) = File::open(path) else { return Ok(0) };
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(digest.finish_128()),
            count => digest.write(&buffer[..count]),
        }
    }
}
