//! `ttd regress`: what the new version's failing runs do that the base's passing runs never did.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use anyhow::ensure;
use ttd_analysis::regress::{Anomaly, FunctionModel, Monitoring, Regex, Regression};
use ttd_analysis::{ComparisonOptions, DiagnosisOptions, Place};
use ttd_debugger::diagnosis::{DiffRequest, open_suite};
use ttd_debugger::documents::regress::Anomalies;
use ttd_text::Untrusted;
use ttd_text::counted;

use crate::terminal::{FAILING, FAINT, HEADING, PASSING, next_command, paint};
use crate::trace_arguments::{CodeOptions, ProcessChoice};
use crate::{gui, progress, terminal};

/// Without `--all`.
const ANOMALIES: usize = 8;
const NAMES: usize = 5;
const CALLERS: usize = 3;
const LONGEST_LINE: usize = 110;

#[derive(clap::Args)]
pub struct Arguments {
    /// The tests on the version that worked: a trace of several runs, or a folder of traces
    base: PathBuf,
    /// The same tests on the version that fails
    new: PathBuf,
    /// A run also fails if its standard output differs from that of the base's run
    #[arg(long)]
    compare_output: bool,
    /// Also monitor the functions whose names match
    #[arg(long, value_name = "REGEX")]
    add: Vec<Regex>,
    /// Do not monitor the functions whose names match
    #[arg(long, value_name = "REGEX")]
    remove: Vec<Regex>,
    /// Print the models of the functions whose names match, too
    #[arg(long, value_name = "REGEX")]
    model: Option<Regex>,
    /// List every anomaly, function and frame, not just what fits a screen
    #[arg(long)]
    all: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Open the window on the first failing run, with its anomalies and their models
    #[arg(long, conflicts_with_all = ["json", "all", "model"])]
    gui: bool,
    #[command(flatten)]
    process: ProcessChoice,
    #[command(flatten)]
    code: CodeOptions,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let library = arguments.code.library()?;
    let (versions, process) = ([&*arguments.base, &arguments.new], arguments.process.process);
    let warn = &|text: &str| terminal::warn(text);
    let suite = open_suite(&library, versions, arguments.compare_output, process.as_deref(), warn)?;
    let monitoring = Monitoring { add: arguments.add, remove: arguments.remove };
    if arguments.gui {
        let traces = suite.words().into_iter().map(PathBuf::from).collect();
        let options = DiagnosisOptions {
            comparison: ComparisonOptions { process, ..Default::default() },
            monitoring: Some(monitoring),
            ..DiagnosisOptions::default()
        };
        return gui::open(DiffRequest { library, traces, options });
    }
    let regression =
        progress::show_or_log_during(|it| ttd_analysis::regress::regress(&suite, &monitoring, it))?;
    regression.notes.iter().for_each(terminal::warn);
    let is_wanted = |it: &&FunctionModel| {
        arguments.model.as_ref().is_some_and(|pattern| pattern.is_match(it.name.raw()))
    };
    let models = Vec::from_iter(regression.models.iter().filter(is_wanted));
    ensure!(
        arguments.model.is_none() || !models.is_empty(),
        "--model matches no monitored function; --all lists them"
    );
    if arguments.json {
        terminal::print_json(&Anomalies::of(&regression, &models))?;
    } else {
        terminal::print(RegressReport { regression: &regression, models, is_full: arguments.all })?;
    }
    Ok(u8::from(!regression.anomalies.is_empty()))
}

struct RegressReport<'a> {
    regression: &'a Regression,
    models: Vec<&'a FunctionModel>,
    is_full: bool,
}

impl RegressReport<'_> {
    fn at_most(&self, count: usize) -> usize {
        if self.is_full { usize::MAX } else { count }
    }

    fn fitted(&self, text: &Untrusted) -> String {
        text.clipped(self.at_most(LONGEST_LINE))
    }

    fn names(&self, names: &[Untrusted]) -> String {
        match names.len() {
            0 => "no function".into(),
            count if count > self.at_most(NAMES) => counted(count, "function"),
            _ => Vec::from_iter(names.iter().map(Untrusted::to_string)).join(", "),
        }
    }

    fn anomaly(&self, f: &mut Formatter<'_>, number: usize, anomaly: &Anomaly) -> fmt::Result {
        let repeats = if anomaly.count > 1 {
            format!(", {}", counted(anomaly.count as usize, "time"))
        } else {
            String::new()
        };
        let run = match self.regression.failing.len() {
            1 => String::new(),
            _ => format!(" in {}", Untrusted::from(&self.regression.failing[anomaly.run].name())),
        };
        let moment = format!("{}{run}{repeats}", anomaly.position);
        writeln!(
            f,
            "\n{number:>2}. {}  {}",
            paint(HEADING, anomaly.place.with_function()),
            paint(FAINT, moment)
        )?;
        anomaly.text.iter().try_for_each(|text| writeln!(f, "    > {}", self.fitted(text)))?;
        let evidence = paint(FAINT, format!("({})", anomaly.evidence()));
        writeln!(
            f,
            "    {}  {}  {evidence}",
            paint(PASSING, "expected"),
            self.fitted(&anomaly.expected)
        )?;
        writeln!(f, "    {}  {}", paint(FAILING, "observed"), self.fitted(&anomaly.observed))?;
        let own_code = &self.regression.failing[anomaly.run].options().own_code;
        let callers = anomaly
            .stack
            .iter()
            .skip(1)
            .filter(|it| self.is_full || it.file().is_some_and(|file| own_code.contains(file)));
        let callers = Vec::from_iter(callers.take(self.at_most(CALLERS)).map(Place::with_function));
        if callers.is_empty() {
            return Ok(());
        }
        writeln!(
            f,
            "    {}",
            paint(FAINT, self.fitted(&format!("called from {}", callers.join(", from ")).into()))
        )
    }

    fn model(f: &mut Formatter<'_>, model: &FunctionModel) -> fmt::Result {
        writeln!(f, "\n{}", paint(HEADING, format_args!("The model of {}", model.name)))?;
        for (index, point) in model.points.iter().enumerate() {
            writeln!(f, "  {}: {}", point.title, point.text.clone().unwrap_or_default())?;
            for held in &point.properties {
                let doubt = if held.is_tentative { "tentative: " } else { "" };
                let evidence = format!("({doubt}{})", counted(held.samples as usize, "sample"));
                writeln!(f, "      {}  {}", held.text, paint(FAINT, evidence))?;
            }
            let diagram =
                &model.diagrams[usize::from(point.place.is_changed).min(model.diagrams.len() - 1)];
            let steps =
                diagram.transitions.iter().filter(|it| diagram.states[it.from] == Some(index));
            let next =
                std::collections::BTreeSet::from_iter(steps.filter_map(|it| diagram.states[it.to]));
            if !next.is_empty() {
                let titles =
                    Vec::from_iter(next.into_iter().map(|it| model.points[it].title.as_str()));
                writeln!(f, "      then {}", titles.join(" or "))?;
            }
        }
        Ok(())
    }
}

impl Display for RegressReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Regression { changed, monitored, anomalies, failing, passing, omitted, .. } =
            self.regression;
        let (first, more) = (Untrusted::from(failing[0].name()), failing.len() - 1);
        let more = if more > 0 { format!("  and {more} more") } else { String::new() };
        writeln!(
            f,
            "{}    {first}  {}{more}",
            paint(FAILING.bold(), "failing"),
            self.fitted(&failing[0].command_line().into())
        )?;
        let runs = counted(passing[0], "run");
        writeln!(
            f,
            "{}    {runs} of the base, {} of the new version",
            paint(PASSING.bold(), "passing"),
            passing[1]
        )?;
        writeln!(f, "{}    {}", paint(HEADING, "changed"), self.names(changed))?;
        writeln!(f, "{}  {}", paint(HEADING, "monitored"), self.names(monitored))?;
        for (index, anomaly) in anomalies.iter().take(self.at_most(ANOMALIES)).enumerate() {
            self.anomaly(f, index + 1, anomaly)?;
        }
        self.models.iter().try_for_each(|model| Self::model(f, model))?;
        let Some(anomaly) = anomalies.first() else {
            return writeln!(
                f,
                "\nThe failure is not explained: the monitored functions did nothing in it that passing runs never do.\n\
                 Monitor all functions with `--add .`, or compare it with the base's run by `ttd diff`."
            );
        };
        let tentative = anomalies.iter().filter(|it| it.is_tentative).count();
        write!(f, "\n{} firm and {tentative} tentative", anomalies.len() - tentative)?;
        match (*omitted, anomalies.len() > self.at_most(ANOMALIES)) {
            (_, true) => writeln!(f, "; --all lists the rest.")?,
            (0, _) => writeln!(f, ".")?,
            (omitted, _) => writeln!(f, ", and {omitted} more that are not kept; see --remove.")?,
        }
        writeln!(f, "--gui shows each beside its model.")?;
        let (trace, position) = (failing[anomaly.run].name(), anomaly.position.to_string());
        f.write_str(&next_command(&["ttd", "show", &trace, &position]))
    }
}
