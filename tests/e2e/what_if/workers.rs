// Starts as many threads as `count` says.
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::time::{Duration, Instant};

fn is_wanted(count: usize) -> bool {
    count > 100
}

fn main() {
    let count = std::env::args().count() - 1;
    let (shared, start) = (Arc::new((Mutex::new(0), Condvar::new())), Instant::now()); // @start
    let spawn = |number: usize| {
        let shared = shared.clone();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(60));
            *shared.0.lock().unwrap() += 1;
            shared.1.notify_all();
            number * 10
        })
    };
    let threads = Vec::from_iter((0..count).map(spawn));
    drop(shared.1.wait_while(shared.0.lock().unwrap(), |done| *done < count));
    let sum: usize = threads.into_iter().map(|it| it.join().unwrap()).sum();
    let (_sender, receiver) = mpsc::channel::<()>();
    let timed_out = receiver.recv_timeout(Duration::from_secs(count as u64)).is_err();
    println!("{sum} {timed_out} {} {}", start.elapsed().as_secs() >= 60, is_wanted(count));
    if count + 1 > 50 { // @checked
        println!("many");
    }
}
