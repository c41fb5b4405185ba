//! `--listen`: serves the [`Status`] over HTTP. It has a thread of its own, so that it answers during
//! preflight, and so that no client can hold up a deadline.

pub mod http;
mod status;

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

pub use self::status::Status;
use crate::policy::Address;
use crate::sys::worker;

/// For the whole of a request and its answer.
const TIME_LIMIT: Duration = Duration::from_secs(2);
const MAX_CLIENTS: usize = 32;
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

/// The listener does not block.
pub fn listen(Address(ip, port): Address) -> io::Result<std::net::TcpListener> {
    let bind = std::net::TcpListener::bind;
    let listener = match ip {
        Some(ip) => bind((ip, port))?,
        // The first takes IPv4 as well, and the second is for a kernel with no IPv6.
        None => bind((Ipv6Addr::UNSPECIFIED.into(), port)).or_else(|_| bind((Ipv4Addr::UNSPECIFIED.into(), port)))?,
    };
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub fn serve(address: Address, status: &Status) -> io::Result<()> {
    let listener = listen(address)?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_io_events_per_tick(MAX_CLIENTS).build()?;
    let (listener, status) = (runtime.block_on(async { TcpListener::from_std(listener) })?, status.clone());
    let job = worker::run("endpoint", move || runtime.block_on(accept(listener, status)));
    job.map(drop).map_err(|failure| io::Error::other(failure.to_string()))
}

async fn accept(listener: TcpListener, status: Status) {
    let mut clients = VecDeque::<JoinHandle<_>>::new();
    loop {
        let accepted = listener.accept().await;
        clients.retain(|client| !client.is_finished());
        // The oldest gives way. Otherwise idle connections could shut the kubelet out, and so kill the pod.
        if clients.len() >= MAX_CLIENTS || accepted.is_err() {
            clients.pop_front().inspect(JoinHandle::abort);
        }
        match accepted {
            Ok((stream, _)) => {
                clients.push_back(tokio::spawn(tokio::time::timeout(TIME_LIMIT, answer(stream, status.clone()))))
            }
            Err(_) => tokio::time::sleep(AFTER_FAILED_ACCEPT).await,
        }
        tokio::task::yield_now().await;
    }
}

async fn answer(mut stream: TcpStream, status: Status) -> io::Result<()> {
    let mut request = Vec::with_capacity(1024);
    while stream.read_buf(&mut request).await? > 0 {
        if let Some(response) = http::respond(&request, &status) {
            return stream.write_all(response.as_bytes()).await;
        }
    }
    Ok(())
}
