//! The price of an order, with a tenth off for each dozen, but never more than half.
//! Usage: discount UNIT_PRICE COUNT
//!
//! The regression changes a number, and no path. Only a value model finds it.

fn price(unit: i64, count: i64) -> i64 {
    let tenths = (count / 12).min(5);
    let share = 10 - tenths;
    unit * count * share / 10 // @total
}

fn main() {
    let number = |index| std::env::args().nth(index).and_then(|it| it.parse().ok()).unwrap_or(1);
    println!("{}", price(number(1), number(2)));
}
