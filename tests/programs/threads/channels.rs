// Rust threads talk over a channel, and one's panic poisons a mutex.

use std::sync::{Mutex, mpsc};
use std::thread;

fn main() {
    std::panic::set_hook(Box::new(|_| println!("a thread panicked")));
    let (sender, receiver) = mpsc::sync_channel(1);
    let mutex = Mutex::new(());
    thread::scope(|scope| {
        for id in 0..3 {
            let sender = sender.clone();
            scope.spawn(move || (0..10).for_each(|n| sender.send(id * n).unwrap()));
        }
        drop(sender);
        assert_eq!(receiver.iter().sum::<u32>(), 135);
        let poisoner = scope.spawn(|| {
            let _held = mutex.lock();
            panic!();
        });
        assert!(poisoner.join().is_err());
    });
    assert!(mutex.is_poisoned());
    println!("ok");
}
