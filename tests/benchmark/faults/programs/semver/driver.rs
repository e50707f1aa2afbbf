//! Usage: driver INPUT [EXPECTED]. Each line of INPUT is a question about versions. Prints the
//! answers or, given EXPECTED, asserts that they are its lines.

use std::{env, fs};

use semver::{Error, Version, VersionReq};

fn answer(question: &str) -> Result<String, Error> {
    let words: Vec<&str> = question.split(';').collect();
    let versions = |from: usize| words[from..].iter().map(|word| Version::parse(word));
    Ok(match words[0] {
        "version" => format!("{0:>24} {0:?}", Version::parse(words[1])?),
        "requirement" => VersionReq::parse(words[1])?.to_string(),
        "matches" => {
            let requirement = VersionReq::parse(words[1])?;
            let mut marks = String::new();
            for version in versions(2) {
                marks.push(if requirement.matches(&version?) { 'y' } else { 'n' });
            }
            marks
        }
        "precedence" => {
            let (a, b) = (Version::parse(words[1])?, Version::parse(words[2])?);
            format!("{:?} {}", a.cmp_precedence(&b), a == b.clone())
        }
        _ => {
            let mut versions = versions(1).collect::<Result<Vec<_>, _>>()?;
            versions.sort();
            versions.iter().map(Version::to_string).collect::<Vec<_>>().join(" ")
        }
    })
}

fn main() {
    let files: Vec<String> =
        env::args().skip(1).map(|it| fs::read_to_string(it).unwrap()).collect();
    let mut expected = files.get(1).map(|text| text.lines());
    for question in files[0].lines() {
        let actual = answer(question).unwrap_or_else(|error| format!("error: {error}"));
        match &mut expected {
            Some(lines) => assert_eq!(actual, lines.next().unwrap()),
            None => println!("{actual}"),
        }
    }
}
