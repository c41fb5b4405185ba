//! What arrives on a socket.

use std::time::{Duration, Instant};

use unwedge::internals::lifecycle::{Action, Event, Lifecycle, Limits, Observation};
use unwedge::internals::policy::Policy;
use unwedge::internals::supervise::endpoint::{Status, http};
use unwedge::internals::supervise::notify;

const MAX_REQUEST: usize = 8 * 1024;

/// An empty line parts one message from the next, and the watchdog acts on each.
pub fn notify(input: &[u8]) {
    let (mut now, limit) = (Instant::now(), Some(Duration::from_secs(5)));
    let limits = Limits { startup: limit, heartbeat: limit, awaits_ready: true, ..Policy::default().limits() };
    let mut lifecycle = Lifecycle::new(limits, Default::default(), now);
    for message in String::from_utf8_lossy(input).split("\n\n") {
        let (events, status) = notify::parse(message);
        assert!(events.len() + usize::from(status.is_some()) <= 2 * message.lines().count());
        assert!(status.is_none_or(|status| !status.contains('\n') && message.contains(&format!("STATUS={status}"))));
        assert_eq!(events.contains(&Event::Health(Observation::Ready)), message.lines().any(|line| line == "READY=1"));
        now += Duration::from_secs(1);
        for event in events.into_iter().chain([Event::Tick]) {
            if lifecycle.handle(event, now).iter().any(|action| matches!(action, Action::Exit(_))) {
                return;
            }
        }
        assert!(lifecycle.next_deadline().is_none_or(|deadline| deadline > now), "the loop would spin");
    }
}

pub fn http(input: &[u8]) {
    let run = Status::default();
    let Some(response) = http::respond(input, &run) else {
        return assert!(input.len() < MAX_REQUEST, "a client could make the buffer grow");
    };
    let mut headers = [httparse::EMPTY_HEADER; 8];
    let mut parsed = httparse::Response::new(&mut headers);
    let body = &response[parsed.parse(response.as_bytes()).unwrap().unwrap()..];
    let length = parsed.headers.iter().find(|header| header.name == "Content-Length").unwrap();
    let is_whole = length.value == body.len().to_string().as_bytes();
    let is_head = input.trim_ascii_start().starts_with(b"HEAD ");
    // A malformed request may be refused before its method is known.
    assert!(if is_head { body.is_empty() || is_whole && parsed.code == Some(400) } else { is_whole }, "{response}");
    // Nothing of the request is repeated.
    let status = format!("{} {}\n", parsed.code.unwrap(), parsed.reason.unwrap());
    assert!(["", &status, &format!("{}\n", run.stage().name()), &run.metrics()].contains(&body), "{response}");
    // The answer does not depend on how the request was cut into packets.
    assert!(http::respond(&input[..input.len() / 2], &run).is_none_or(|early| early == response));
}
