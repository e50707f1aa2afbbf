// A pointer is sent before its target is written. The names: writes
use std::sync::{Arc, Barrier, Condvar, LazyLock, Mutex, OnceLock, RwLock, mpsc};
use std::{hint::black_box, thread};

struct Shared(*mut u64);
unsafe impl Send for Shared {}

static NAME: OnceLock<String> = OnceLock::new();
static TABLE: LazyLock<Vec<u32>> = LazyLock::new(|| (0..100).collect());

fn use_everything() {
    let state = Arc::new((Mutex::new(0), Condvar::new(), RwLock::new(Vec::new()), Barrier::new(3)));
    let ((bounded, from_bounded), (open, from_open)) = (mpsc::sync_channel(2), mpsc::channel());
    let workers = Vec::from_iter((0..3).map(|number| {
        let (state, bounded, open) = (state.clone(), bounded.clone(), open.clone());
        thread::spawn(move || {
            state.3.wait();
            for round in 0..40 {
                bounded.send(format!("{} {round}", NAME.get_or_init(|| "name".into()))).unwrap();
                open.send(vec![TABLE[round]; 3]).unwrap();
                state.2.write().unwrap().push(number);
                black_box(state.2.read().unwrap().len());
            }
            *state.0.lock().unwrap() += 1;
            state.1.notify_all();
        })
    }));
    drop((bounded, open));
    assert_eq!(from_bounded.iter().zip(&from_open).count(), 120);
    drop(state.1.wait_while(state.0.lock().unwrap(), |done| *done < 3));
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

fn main() {
    use_everything();
    let (value, (sender, receiver)) = (Box::into_raw(Box::new(0)), mpsc::channel::<Shared>());
    let reader = thread::spawn(move || {
        let shared = receiver.recv().unwrap();
        black_box(unsafe { *shared.0 }) // @race
    });
    unsafe { *value = 1 };
    sender.send(Shared(value)).unwrap();
    if cfg!(not(fixed)) {
        unsafe { *value = 2 }; // @race
    }
    reader.join().unwrap();
}
