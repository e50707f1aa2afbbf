//! Prints the median of each named series. For an even count it reads one place too far.
//!
//!     median cpu=1 cpu=3          fails, with a panic
//!     median cpu=1 cpu=3 cpu=2    passes

use std::collections::HashMap;

#[derive(PartialEq, Eq, Hash)]
struct Series(String);

fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    let middle = values.len() / 2;
    if values.len() % 2 == 1 {
        return values[middle];
    }
    (values[middle] + values[middle + 1]) / 2.0 // @fault
}

fn main() {
    let mut series: HashMap<Series, Vec<f64>> = HashMap::new();
    for argument in std::env::args().skip(1) {
        let (name, value) = argument.split_once('=').expect("write NAME=NUMBER");
        let value = value.parse().expect("write NAME=NUMBER");
        series.entry(Series(name.to_owned())).or_default().push(value);
    }
    for (name, values) in &mut series {
        println!("{}: {}", name.0, median(values));
    }
}
