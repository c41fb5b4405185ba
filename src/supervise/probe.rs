//! Trying a probe. Each try has a time limit, and none blocks the thread that keeps the deadlines.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use url::{Position, Url};

use crate::policy::Probe;
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const MAX_STATUS_LINE: usize = 1024;

/// Tries until the probe succeeds, and tells of each failure.
pub async fn until_up(probe: &Probe, mut on_failure: impl FnMut(String)) {
    let mut pause = FIRST_PAUSE;
    while let Err(failure) = attempt(probe).await {
        on_failure(failure);
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

pub async fn attempt(probe: &Probe) -> Result<(), String> {
    let attempt = async {
        match probe {
            Probe::Tcp(address) => TcpStream::connect(address).await.map(drop),
            Probe::Unix(path) => UnixStream::connect(path).await.map(drop),
            Probe::Http(url) => http(url).await,
            Probe::File { path, max_age } => file(path.clone(), *max_age).await,
        }
    };
    match tokio::time::timeout(TIMEOUT, attempt).await {
        Ok(result) => result.map_err(|error| format!("{probe}: {}", text::reason(&error))),
        Err(_) => Err(format!("{probe}: no answer in {}", text::duration(TIMEOUT))),
    }
}

/// As the kubelet judges it: any status from 200 to 399, and no proxy.
async fn http(url: &Url) -> io::Result<()> {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80));
    let mut stream = TcpStream::connect(format!("{host}:{port}")).await?;
    stream.write_all(request(url).as_bytes()).await?;
    let mut answer = Vec::with_capacity(MAX_STATUS_LINE);
    while !answer.contains(&b'\n') && answer.len() < MAX_STATUS_LINE && stream.read_buf(&mut answer).await? > 0 {}
    let mut response = httparse::Response::new(&mut []);
    // The headers are of no interest, so running out of room for them is no fault.
    let _ = response.parse(&answer);
    match response.code {
        Some(200..400) => Ok(()),
        Some(status) => Err(io::Error::other(format!("status {status}"))),
        None => Err(io::Error::other("the answer is not HTTP")),
    }
}

fn request(url: &Url) -> String {
    let (target, host) =
        (&url[Position::BeforePath..Position::AfterQuery], &url[Position::BeforeHost..Position::AfterPort]);
    let mut request =
        format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: unwedge\r\nAccept: */*\r\nConnection: close\r\n");
    if !url.username().is_empty() {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let pair: Vec<u8> = percent_encoding::percent_decode_str(&pair).collect();
        request += &format!("Authorization: Basic {}\r\n", base64::engine::general_purpose::STANDARD.encode(pair));
    }
    request + "\r\n"
}

async fn file(path: PathBuf, max_age: Option<Duration>) -> io::Result<()> {
    let modified = tokio::task::spawn_blocking(move || path.metadata()?.modified()).await??;
    match (modified.elapsed().unwrap_or_default(), max_age) {
        (age, Some(max_age)) if age > max_age => {
            Err(io::Error::other(format!("last changed {} ago", text::duration(age))))
        }
        _ => Ok(()),
    }
}
