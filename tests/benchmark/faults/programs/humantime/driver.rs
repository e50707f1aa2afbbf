//! Usage: driver INPUT [EXPECTED]. Each line of INPUT is a duration or a time to parse or format.
//! Prints the answers or, given EXPECTED, asserts that they are its lines.

use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs};

fn answer(question: &str) -> Result<String, Box<dyn Error>> {
    let (verb, text) = question.split_once(' ').unwrap();
    let duration = || {
        let (seconds, nanoseconds) = text.split_once(' ').unwrap();
        Duration::new(seconds.parse().unwrap(), nanoseconds.parse().unwrap())
    };
    let time = || UNIX_EPOCH + duration();
    Ok(match verb {
        "parse-duration" => format!("{:?}", humantime::parse_duration(text)?),
        "normalise" => text.parse::<humantime::Duration>()?.to_string(),
        "format-duration" => humantime::format_duration(duration()).to_string(),
        "parse" => format!("{:?}", humantime::parse_rfc3339(text)?.duration_since(UNIX_EPOCH)?),
        "parse-weak" => text.parse::<humantime::Timestamp>()?.to_string(),
        "seconds" => humantime::format_rfc3339_seconds(time()).to_string(),
        "millis" => humantime::format_rfc3339_millis(time()).to_string(),
        "micros" => humantime::format_rfc3339_micros(time()).to_string(),
        "nanos" => humantime::format_rfc3339_nanos(time()).to_string(),
        _ => humantime::format_rfc3339(time()).to_string(),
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
