//! `ttd --help`, with the commands in groups by what they are for.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 7] = [
    ("Record a run", &["record", "replay", "demo"]),
    ("Find the bug", &["test", "diff", "check", "why", "ask", "try", "regress", "monitor"]),
    ("Look at a run", &["show", "hits", "calls", "note", "events", "info", "gui", "gdb"]),
    ("Serve an editor or a coding agent", &["dap", "mcp"]),
    ("Make the input that you lack", &["reduce", "explain", "reach", "drive"]),
    ("Find the save that broke a test", &["watch", "history"]),
    ("Share and set up", &["pack", "completions"]),
];

/// clap has one heading for all subcommands, so each group is laid out as a command of its own.
pub fn with_groups(ttd: Command) -> Command {
    let heading = *ttd.get_styles().get_header();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for (title, names) in GROUPS {
        let members = names.iter().filter_map(|name| ttd.find_subcommand(name).cloned());
        let members = members.zip(0..).map(|(member, order)| member.display_order(order));
        let mut group = Command::new("ttd")
            .max_term_width(100)
            .disable_help_subcommand(true)
            .help_template("{subcommands}")
            .subcommands(members);
        let _ = writeln!(template, "{heading}{title}:{heading:#}\n{}", group.render_help().ansi());
    }
    let _ = write!(
        template,
        "{heading}Options:{heading:#}\n{{options}}\n\n`ttd help COMMAND` says more about each command."
    );
    ttd.help_template(template)
}
