//! The `plant` stage: tries faults in a program until it has a case for each of `KINDS`.

mod build;
mod candidates;
mod coverage;
mod grammar;
mod line_table;
mod pool;
mod run;
mod save;
mod screen;

pub use build::files_below;
use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use crate::case::{Case, Fault};
use crate::mutation::{Declarations, Kind};
use crate::program::Program;
use build::Build;
use candidates::Candidate;
use coverage::Coverage;
use line_table::Line;
use pool::Pool;

/// The cases of each program.
const KINDS: [Kind; 13] = [
    Kind::RemovedCase,
    Kind::RemovedTerm,
    Kind::RemovedEarlyExit,
    Kind::RemovedStatement,
    Kind::RemovedStatement,
    Kind::WrongCallee,
    Kind::SwappedArguments,
    Kind::WrongVariable,
    Kind::Logic,
    Kind::Arithmetic,
    Kind::Constant,
    Kind::Comparison,
    Kind::Comparison,
];
/// The kinds that stand in, in this order, for one whose candidates have run out.
const SPARE_REMOVALS: [Kind; 2] = [Kind::RemovedStatement, Kind::RemovedTerm];
const SPARE_CHANGES: [Kind; 3] = [Kind::WrongVariable, Kind::Constant, Kind::Comparison];
const CANDIDATES_OF_KIND: usize = 40;
const MOST_CASES_IN_FUNCTION: usize = 3;

/// Does nothing if the program has been planted under `folder` with this seed.
pub fn plant(program: &Program, folder: &Path, seed: u64) -> Result<()> {
    // `save` needs "build" and "cases" to be equally long.
    let build_folder = folder.join(format!("build/{}-00", program.name));
    let case_name = |number| format!("{}-{number:02}", program.name);
    let (cases, seed_file) = (folder.join("cases"), build_folder.join("seed"));
    if let Ok(planted) = fs::read_to_string(&seed_file) {
        ensure!(planted == seed.to_string(), "it has seed {planted} here: choose another --folder");
        return Ok(());
    }
    let unfinished = (1..=KINDS.len()).map(|number| cases.join(case_name(number)));
    for folder in unfinished.chain([build_folder.clone()]).filter(|it| it.exists()) {
        fs::remove_dir_all(folder)?;
    }

    let own_seed =
        program.name.bytes().fold(seed, |it, byte| it.wrapping_mul(257) ^ u64::from(byte));
    let mut rng = Rng::with_seed(own_seed);
    let build = Build::new(program, build_folder)?;
    coverage::build_library(&build.folder)?;
    let pool = Pool::new(program, &build, &mut rng)?;
    let executed = pool.inputs_of_line.values().filter(|inputs| !inputs.is_empty()).count();
    eprintln!(
        "{}: the inputs execute {executed} of {} lines",
        program.name,
        pool.inputs_of_line.len()
    );

    let mut queues = queues(program, &build, &pool, &mut rng)?;
    let mut planter = Planter { program, build: &build, pool: &pool, planted: Vec::new() };
    for (index, kind) in KINDS.into_iter().enumerate() {
        let name = case_name(index + 1);
        let spares = if kind.removes_code() { &SPARE_REMOVALS[..] } else { &SPARE_CHANGES };
        let mut tries = 0;
        while planter.planted.len() == index {
            let candidate =
                [kind].iter().chain(spares).find_map(|it| queues.get_mut(it)?.pop_front());
            let candidate =
                candidate.with_context(|| format!("no fault makes a case for {name}"))?;
            planter.try_fault(&candidate, &name, &cases)?;
            tries += 1;
        }
        eprintln!("{name}: {}, at try {tries}", planter.planted[index].kind.name());
    }
    Ok(fs::write(seed_file, seed.to_string())?)
}

fn queues<'a>(
    program: &Program,
    build: &Build,
    pool: &'a Pool,
    rng: &mut Rng,
) -> Result<BTreeMap<Kind, VecDeque<Candidate<'a>>>> {
    let declarations = Declarations::new(build.files.iter().chain(&build.headers));
    let mut queues = BTreeMap::from_iter(KINDS.map(|kind| (kind, VecDeque::new())));
    let mut all = Vec::from_iter(queues.keys().flat_map(|kind| {
        candidates::choose(*kind, CANDIDATES_OF_KIND, build, pool, &declarations, rng.fork())
    }));
    if program.screened {
        all = screen::promising(all, build, pool)?;
    }
    for candidate in all {
        queues.entry(candidate.kind).or_default().push_back(candidate);
    }
    Ok(queues)
}

struct Planter<'a> {
    program: &'a Program,
    build: &'a Build<'a>,
    pool: &'a Pool,
    planted: Vec<Case>,
}

impl Planter<'_> {
    /// Adds to `planted` if the fault makes a case.
    fn try_fault(&mut self, candidate: &Candidate, name: &str, cases: &Path) -> Result<()> {
        let (Self { program, build, pool, .. }, Candidate { kind, file, edit, .. }) =
            (&*self, candidate);
        let source = &build.files[*file];
        let function = source.function_of(edit.first).context("a fault is in no function")?;
        let (path, function) = (format!("src/{}", source.path), source.at(function.name));
        let changed = edit.lines(source);
        let faults = self.planted.iter().map(|case| &case.fault);
        let neighbours =
            Vec::from_iter(faults.filter(|it| it.file == path && it.function == function));
        if neighbours.len() >= MOST_CASES_IN_FUNCTION
            || neighbours.iter().any(|fault| changed.contains(&fault.changed_line))
        {
            return Ok(());
        }

        let text = edit.apply(source, 0..source.text.len());
        if build.with_changed(*file, &text, &[])?.is_err() {
            return Ok(());
        }
        let Some(draw) = pool.draw(candidate.reaching, &[], Rng::with_seed(candidate.seed))? else {
            return Ok(());
        };
        if !pool.repeats(&draw)? {
            return Ok(());
        }
        let coverage = Coverage::new(&build.folder, &build.paths()[*file..=*file])?;
        let with_code = coverage.lines_with_code();
        let has_code = |number| with_code.contains(&Line { file: 0, number });
        let lines = edit.faulty_lines(*kind, source, has_code);
        let (_, executed) =
            coverage.measure(&pool.command(draw.failing), |it| lines.contains(&it.number))?;
        if executed.is_empty() {
            return Ok(());
        }

        let excerpt = |text: &str| {
            let lines =
                text.lines().skip(*changed.start() as usize - 1).take(changed.clone().count());
            Vec::from_iter(lines.map(str::trim)).join("\n")
        };
        let failure = match (draw.failure.status.code(), draw.failure.status.signal()) {
            (Some(0), _) => "wrong output".into(),
            (Some(code), _) => format!("status {code}"),
            (None, signal) => format!("signal {}", signal.unwrap_or_default()),
        };
        let case = Case {
            name: name.into(),
            program: program.name.clone(),
            half: program.half,
            judge: program.judge,
            kind: *kind,
            failure,
            fault: Fault {
                file: path,
                function: function.into(),
                lines,
                changed_line: *changed.start(),
                original: excerpt(&source.text),
                faulty: excerpt(&text),
            },
            folder: cases.join(name),
        };
        save::save(&case, &text, &draw, build, pool)?;
        self.planted.push(case);
        Ok(())
    }
}
