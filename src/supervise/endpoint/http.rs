//! The answer to one request. Nothing of the request, or of the child, is repeated in it.

use super::Status;
use crate::lifecycle::Stage;

const MAX_REQUEST: usize = 8 * 1024;

/// None while the request is incomplete.
pub fn respond(bytes: &[u8], run: &Status) -> Option<String> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    let refusal = |status: &'static str| (status, format!("{status}\n"));
    let health = |is_good: fn(Stage) -> bool| {
        let stage = run.stage();
        (if is_good(stage) { "200 OK" } else { "503 Service Unavailable" }, format!("{}\n", stage.name()))
    };
    let parsed = request.parse(&bytes[..bytes.len().min(MAX_REQUEST)]);
    let (status, body) = match (parsed, request.method, request.path.and_then(|path| path.split('?').next())) {
        (Ok(httparse::Status::Partial), ..) if bytes.len() < MAX_REQUEST => return None,
        (Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders), ..) => {
            refusal("431 Request Header Fields Too Large")
        }
        (Err(_), ..) => refusal("400 Bad Request"),
        (_, Some("GET" | "HEAD"), Some("/livez")) => health(Stage::is_live),
        (_, Some("GET" | "HEAD"), Some("/readyz")) => health(|stage| stage == Stage::Ready),
        (_, Some("GET" | "HEAD"), Some("/metrics")) => ("200 OK", run.metrics()),
        (_, Some("GET" | "HEAD"), _) => refusal("404 Not Found"),
        _ => refusal("405 Method Not Allowed"),
    };
    Some(format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n\
         Allow: GET, HEAD\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if request.method == Some("HEAD") { "" } else { &body }
    ))
}
