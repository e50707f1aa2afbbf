// Rust functions and methods to call from an expression.
#[derive(Clone, Copy)]
struct Point {
    x: i32,
    y: i32,
}

trait Sized2 {
    fn area(&self) -> i64;
}

impl Sized2 for Point {
    fn area(&self) -> i64 {
        (self.x * self.y).into()
    }
}

impl Point {
    fn new(x: i32, y: i32) -> Self {
        Self { x, y }
    }

    fn scaled(&self, by: f64) -> f64 {
        f64::from(self.x + self.y) * by
    }

    fn label(&self, prefix: &str) -> String {
        format!("{prefix}{}", self.x)
    }

    fn show(&self) {
        print!("x is {}", self.x);
    }
}

fn count(text: &str, letter: char) -> usize {
    text.matches(letter).count()
}

fn first_word(text: &str) -> &str {
    text.split(' ').next().unwrap()
}

fn doubled(number: &u8, is_wanted: bool) -> u8 {
    if is_wanted { 2 * number } else { *number }
}

fn total(all: [u64; 3]) -> u64 {
    all.iter().sum()
}

fn main() {
    let (point, name, small, three) = (Point::new(3, 4), String::from("a banana"), 21u8, [1, 2, 3]);
    let boxed: Box<dyn Sized2> = Box::new(Point::new(5, 6));
    point.show();
    let used = (point.scaled(1.0), point.label(first_word("")), count(&name, 'a'), boxed.area());
    std::hint::black_box((used, doubled(&small, true), total(three))); // @here
}
