use std::collections::BTreeMap;

struct Stock {
    orders: Vec<i32>,
    prices: BTreeMap<String, i32>,
    left: i32,
}

fn sell(stock: &mut Stock, count: i32) {
    stock.orders.push(count);
    stock.left -= count; // @writes
    println!("sold {count}");
}

fn main() {
    let mut stock = Stock { orders: Vec::new(), prices: BTreeMap::new(), left: 10 };
    stock.prices.insert("pen".into(), 3);
    for word in std::env::args().skip(1) {
        sell(&mut stock, word.parse().unwrap());
    }
    assert!(stock.left >= 0); // @fails
}
