// Two workers take two of Rust's mutexes, which record no owner, in opposite orders. Main serves on.
use std::sync::{Barrier, Mutex};

static STOCK: Mutex<()> = Mutex::new(());
static ORDERS: Mutex<()> = Mutex::new(());
static BOTH: Barrier = Barrier::new(2);

fn checkout() {
    let _orders = ORDERS.lock();
    BOTH.wait();
    let _stock = STOCK.lock();
}

fn restock() {
    let _stock = STOCK.lock();
    BOTH.wait();
    let _orders = ORDERS.lock();
}

fn main() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    std::thread::spawn(checkout);
    std::thread::spawn(restock);
    println!("ready");
    listener.incoming().for_each(drop);
}
