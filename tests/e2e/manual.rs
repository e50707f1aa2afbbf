//! The manual is checked like code: the guide's commands are run, and every link is followed.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use crate::harness::{Scratch, TTD, repository_path};

#[test]
fn the_guides_commands_print_what_it_shows() {
    let steps = steps_of(&fs::read_to_string(repository_path("docs/guide.md")).unwrap());
    assert!(steps.iter().any(|step| step.command.starts_with("ttd diff")), "no steps were found");

    let scratch = Scratch::new();
    let programs = Path::new(TTD).parent().unwrap().display();
    let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
    let mut folder = scratch.root().to_owned();
    for Step { command, shown } in steps {
        if let Some(name) = command.strip_prefix("cd ") {
            folder.push(name);
            continue;
        }
        let script = format!("exec 2>&1; cd \"$1\" || exit\n{command}");
        let shell = scratch.command("sh").args(["-c", &script, "sh"]).arg(&folder);
        let outcome = shell.env("PATH", &path).env_remove("CARGO_TARGET_DIR").run();
        if shown.is_empty() {
            outcome.success();
        } else if let Some(line) = first_missing(&shown, &outcome.stdout) {
            panic!("the guide shows `{line}`, but `{command}` printed:\n{}", outcome.stdout);
        }
    }
}

#[test]
fn a_shown_line_must_be_printed_whole_and_in_order() {
    let shown = ["a.c:1  @12:4011a9", "n = 3 ... done"].map(String::from);
    assert_eq!(first_missing(&shown, "a.c:1 @2/99:55f0\nmore\n  n = 3, m = 4 done\n"), None);
    assert_eq!(first_missing(&shown, "a.c:2 @12:4011a9\nn = 3 done"), Some(&*shown[0]));
    assert_eq!(first_missing(&shown, "n = 3 done\na.c:1 @12:4011a9"), Some(&*shown[1]));
    assert_eq!(first_missing(&shown, "a.c:1 @12:4011a9\nn = 3 done twice"), Some(&*shown[1]));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = pages_under(&repository_path(""));
    assert!(pages.contains(&repository_path("docs/guide.md")), "{pages:?}");
    let mut broken = Vec::new();
    for page in &pages {
        for link in links_of(&fs::read_to_string(page).unwrap()) {
            if let Err(reason) = follow(page, &link) {
                broken.push(format!("{}: {link}: {reason}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

/// One `$ ` command of the guide, and the lines of output that are shown under it.
struct Step {
    command: String,
    shown: Vec<String>,
}

fn steps_of(page: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    for block in code_blocks_of(page).iter().filter(|block| block.starts_with("$ ")) {
        let mut lines = block.lines().peekable();
        while let Some(first) = lines.next() {
            let mut command = first.strip_prefix("$ ").unwrap().to_owned();
            if command.ends_with("<<'EOF'") {
                let document: Vec<_> = lines.by_ref().take_while(|line| *line != "EOF").collect();
                command += &format!("\n{}\nEOF", document.join("\n"));
            }
            let output = std::iter::from_fn(|| lines.next_if(|line| !line.starts_with("$ ")));
            let shown = output.filter(|line| !matches!(line.trim(), "" | "..."));
            steps.push(Step { command, shown: shown.map(String::from).collect() });
        }
    }
    steps
}

fn code_blocks_of(page: &str) -> Vec<String> {
    texts_of(page, |tag| matches!(tag, Tag::CodeBlock(_)))
}

/// The first shown line that is not printed after the ones before it. `...` stands for any text.
fn first_missing<'a>(shown: &'a [String], printed: &str) -> Option<&'a str> {
    let position_or_address = Regex::new(r"@(\d+/)?\d+:[0-9a-f]+|0x[0-9a-f]{6,}").unwrap();
    let normalise = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        position_or_address.replace_all(&words.join(" "), "@").into_owned()
    };
    let mut printed = printed.lines().map(normalise);
    shown.iter().map(String::as_str).find(|line| {
        let line = normalise(line);
        let parts: Vec<_> = line.split("...").map(|part| regex::escape(part.trim())).collect();
        let pattern = Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
        !printed.any(|line| pattern.is_match(&line))
    })
}

/// The repository's Markdown files. Git is not asked, so that a source archive can be tested too.
fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let path = entry.path();
        let is_generated = path.ends_with(".git")
            || path.ends_with("target")
            || path.ends_with("node_modules")
            || path.join("CACHEDIR.TAG").exists();
        if entry.file_type().unwrap().is_dir() && !is_generated {
            pages.extend(pages_under(&path));
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    pages
}

/// The targets of a page's relative links and images.
fn links_of(page: &str) -> Vec<String> {
    let links = Parser::new_ext(page, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    links.filter(|link| !link.contains(':')).map(|link| link.to_string()).collect()
}

fn follow(page: &Path, link: &str) -> Result<(), &'static str> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    if !target.exists() {
        return Err("there is no such file");
    }
    // A release holds docs/ and the pages at the top, but none of the folders of code.
    let leaves_release = file.strip_prefix("../").is_some_and(|rest| rest.contains('/'));
    if page.starts_with(repository_path("docs")) && leaves_release {
        return Err("a release does not hold that file");
    }
    let has_heading = || anchors_of(&fs::read_to_string(&target).unwrap()).contains(&anchor.into());
    if anchor.is_empty() || has_heading() { Ok(()) } else { Err("there is no such heading") }
}

/// The anchors that GitHub gives to a page's headings.
fn anchors_of(page: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    for heading in texts_of(page, |tag| matches!(tag, Tag::Heading { .. })) {
        let mut name = heading.to_lowercase().replace(' ', "-");
        name.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        let numbered = (1..).map(|repeat| format!("{name}-{repeat}"));
        let free = std::iter::once(name.clone()).chain(numbered).find(|it| !anchors.contains(it));
        anchors.extend(free);
    }
    anchors
}

/// The text of each element of a page that `is_wanted` accepts.
fn texts_of(page: &str, is_wanted: impl Fn(&Tag) -> bool) -> Vec<String> {
    let mut texts = Vec::new();
    let mut open: Option<(TagEnd, String)> = None;
    for event in Parser::new_ext(page, Options::ENABLE_TABLES) {
        match (event, &mut open) {
            (Event::Start(tag), None) if is_wanted(&tag) => {
                open = Some((tag.to_end(), String::new()));
            }
            (Event::Text(part) | Event::Code(part), Some((_, text))) => text.push_str(&part),
            (Event::End(end), Some((wanted, _))) if end == *wanted => {
                texts.extend(open.take().map(|(_, text)| text));
            }
            _ => {}
        }
    }
    texts
}

#[test]
fn the_help_puts_every_command_in_one_group() {
    let scratch = Scratch::new();
    scratch.ttd(&["man-pages", "pages"]).run().success();
    let pages = fs::read_dir(scratch.path("pages")).unwrap();
    let pages = Vec::from_iter(pages.map(|page| page.unwrap().file_name().into_string().unwrap()));
    let commands = pages.iter().filter_map(|page| page.strip_prefix("ttd-")?.strip_suffix(".1"));
    let mut commands = Vec::from_iter(commands.filter(|name| !name.contains('-')));

    let help = scratch.ttd(&["--help"]).run().success().stdout;
    let (groups, _) = help.split_once("Options:").unwrap();
    let rows = groups.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut listed = Vec::from_iter(rows.filter(|name| !name.is_empty()));
    commands.sort();
    listed.sort();
    assert_eq!(listed, commands);
    assert!(groups.contains("Find the bug:\n  test"), "{help}");
}
