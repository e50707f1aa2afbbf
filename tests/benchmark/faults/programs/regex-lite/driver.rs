//! Usage: driver INPUT. Each line of INPUT has an operation, a pattern, a text and a replacement,
//! with `;;` between them. Prints what each gives.

use std::{env, fs};

use regex_lite::Regex;

fn main() {
    let input = fs::read_to_string(env::args().nth(1).unwrap()).unwrap();
    for line in input.lines() {
        let fields: Vec<&str> = line.split(";;").collect();
        let text = &fields[2].replace("\\n", "\n").replace("\\r", "\r");
        let regex = match Regex::new(fields[1]) {
            Ok(regex) => regex,
            Err(error) => {
                println!("error: {error}");
                continue;
            }
        };
        match fields[0] {
            "test" => println!("{} {:?}", regex.is_match(text), regex.shortest_match(text)),
            "find" => {
                for found in regex.find_iter(text) {
                    println!("{:?} {:?}", found.range(), found.as_str());
                }
            }
            "captures" => {
                for captures in regex.captures_iter(text) {
                    for (group, name) in captures.iter().zip(regex.capture_names()) {
                        println!("{name:?} {:?}", group.map(|it| it.range()));
                    }
                }
            }
            "split" => println!("{:?}", regex.split(text).collect::<Vec<_>>()),
            "split3" => println!("{:?}", regex.splitn(text, 3).collect::<Vec<_>>()),
            "replace2" => println!("{:?}", regex.replacen(text, 2, fields[3])),
            _ => println!("{:?}", regex.replace_all(text, fields[3])),
        }
    }
}
