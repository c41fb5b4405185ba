// main joins a thread that needs main's mutex, while a third waits on a channel.
use std::sync::{Mutex, mpsc};
use std::thread::{self, JoinHandle};

static TABLE: Mutex<u32> = Mutex::new(0);

#[inline(never)]
fn compact() {
    *TABLE.lock().unwrap() += 1;
}

#[inline(never)]
fn drain(jobs: mpsc::Receiver<u32>) {
    println!("{:?}", jobs.recv());
}

#[inline(never)]
fn close(compactor: JoinHandle<()>) {
    compactor.join().unwrap();
}

fn main() {
    let _guard = TABLE.lock().unwrap();
    let (_sender, jobs) = mpsc::channel();
    thread::spawn(|| drain(jobs));
    close(thread::spawn(compact));
}
