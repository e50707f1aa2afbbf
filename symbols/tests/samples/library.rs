#![allow(dead_code)]

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::hint::black_box;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Mutex, atomic::AtomicU32};

enum Shape {
    Dot,
    Circle(f32),
    Rectangle { width: u8, height: i64 },
}

#[derive(Clone, Copy)]
enum Colour {
    Red,
    Green,
}

struct Node {
    value: i32,
    next: Option<Box<Node>>,
}

static mut TOTAL: u64 = 17;
thread_local!(static DEPTH: Cell<u32> = const { Cell::new(3) });

#[inline(never)]
fn borrow(numbers: &[i16], name: &str, node: &Node, count: &usize) -> usize {
    black_box((&numbers, &name, &node, &count));
    let total = numbers.len() + name.len();
    pause(); // stop 2
    //~ numbers => [-1, 2, 3]
    //~ name => "héllo"
    //~ node.next.0.value => 2
    //~ count + 1 => 3
    //~ count => 2
    //= total
    total + count + node.value as usize
}

#[inline(never)]
fn pause() {
    black_box(());
}

fn main() {
    let text = String::from("héllo");
    let numbers = vec![-1i16, 2, 3];
    let array = [1u8, 2];
    let tuple = (1u8, 'é', (2.5f64, ()));
    let shapes = [Shape::Dot, Shape::Circle(0.5), Shape::Rectangle { width: 2, height: -3 }];
    let colour = Colour::Green;
    let (some, none) = (Some(text.clone()), None::<String>);
    let nested = Some(None::<bool>);
    let wide = Some(-5i128);
    let result: Result<u32, &str> = Err("bad");
    let residual: Result<Infallible, u8> = Err(4);
    let list = Node { value: 1, next: Some(Box::new(Node { value: 2, next: None })) };
    let counted = Rc::new(RefCell::new(Node { value: 7, next: None }));
    let locked = Arc::new(Mutex::new(vec!["a"]));
    let shared_text: Rc<str> = "shared".into();
    let boxed: Box<[u32]> = Box::new([5, 6]);
    let map: HashMap<String, u32> = (0..40).map(|n| (format!("k{n}"), n)).collect();
    let single = HashMap::from([(1u8, "one")]);
    let set = HashSet::from([9u64]);
    let tree: BTreeMap<u16, u64> = (0..500).map(|n| (n, u64::from(n) * 2)).collect();
    let ordered = BTreeSet::from([3u8, 1, 2]);
    let no_tree = BTreeMap::<u8, u8>::new();
    let mut ring = VecDeque::from([2, 3]);
    ring.push_front(1);
    let path = PathBuf::from("/a/b");
    let atomic = AtomicU32::new(8);
    let erased: Box<dyn std::fmt::Debug> = Box::new((7u8, "x"));
    black_box(&erased);
    let shadowed = 1u8;
    black_box(&shadowed);
    let shadowed = "second";
    DEPTH.with(|depth| black_box(depth).set(4));
    black_box((&text, &numbers, &array, &tuple, &shapes, &colour, &some, &none, &nested, &wide));
    black_box((&result, &residual, &list, &counted, &locked, &shared_text, &boxed, &map, &single));
    black_box((&set, &tree, &ordered, &no_tree, &ring, &path, &atomic, &shadowed, &raw mut TOTAL));
    pause(); // stop 1
    //= text => "héllo"
    //= text == "héllo" && text.len() == 6 => true
    //= numbers => [-1, 2, 3]
    //= numbers[0] as u8 => 255
    //= array
    //= array[2] => <index 2 is out of bounds for length 2>
    //= tuple => (1, 'é', (2.5, ()))
    //= tuple.2.0 => 2.5
    //= shapes => [Dot, Circle(0.5), Rectangle { width: 2, height: -3 }]
    //= shapes[2].height
    //= shapes[0].height => <not the variant held>
    //= shapes[1] == Shape::Circle && shapes[0] != Circle => true
    //= colour => Green
    //= colour == Green && colour != Colour::Red => true
    //= some => Some("héllo")
    //= none => None
    //= none == None && some.is_some() && some.0 == text => true
    //= nested => Some(None)
    //= wide => Some(-5)
    //= result => Err("bad")
    //= result.0 => "bad"
    //= result.Err.0[0] == 'b' => true
    //= residual => Err(4)
    //= list => Node { value: 1, next: Some(Node { value: 2, next: None }) }
    //= counted => Node { value: 7, next: None }
    //= counted.value => 7
    //= locked => ["a"]
    //= shared_text => "shared"
    //= boxed => [5, 6]
    //= map["k0"] + map["k17"] + map["k39"] => 56
    //= single => {1: "one"}
    //= set => {9}
    //= tree[0] + tree[11] + tree[143] + tree[499] => 1306
    //= ordered => {1, 2, 3}
    //= no_tree => {}
    //= ring => [1, 2, 3]
    //= path => "/a/b"
    //= atomic => 8
    //= erased => (7, "x")
    //= shadowed => "second"
    //= TOTAL
    //= library::TOTAL => 17
    //= DEPTH => 4
    black_box(borrow(black_box(&numbers), black_box(&text), black_box(&list), black_box(&2)));
}
