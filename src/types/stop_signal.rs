//! A stop signal, written in any of the ways that an image's STOPSIGNAL may be.

use std::ffi::c_int;

use nix::sys::signal::Signal;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::Scalar;
use crate::text;

/// Container runtimes number the real-time signals as glibc does, whatever C library the image has.
const FIRST_REAL_TIME: c_int = 34;
const LAST_REAL_TIME: c_int = 64;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Scalar")]
pub struct StopSignal(pub c_int);

impl TryFrom<Scalar> for StopSignal {
    type Error = String;

    fn try_from(Scalar(given): Scalar) -> Result<Self, String> {
        let upper = given.trim().to_uppercase();
        let number = number(upper.strip_prefix("SIG").unwrap_or(&upper));
        let number = number.filter(|number| (1..=LAST_REAL_TIME).contains(number));
        number
            .map(Self)
            .ok_or_else(|| format!("{} is not a signal such as SIGQUIT, 3 or SIGRTMIN+3", text::quote(&given)))
    }
}

fn number(name: &str) -> Option<c_int> {
    let offset = |text: &str| if text.is_empty() { Some(0) } else { text.parse::<i8>().ok().map(c_int::from) };
    if let Some(rest) = name.strip_prefix("RTMIN") {
        return offset(rest).filter(|&offset| offset >= 0).map(|offset| FIRST_REAL_TIME + offset);
    }
    if let Some(rest) = name.strip_prefix("RTMAX") {
        return offset(rest).map(|offset| LAST_REAL_TIME + offset).filter(|&number| number >= FIRST_REAL_TIME);
    }
    match name {
        // Kubernetes lists these older names too.
        "CLD" => Some(libc::SIGCHLD),
        "IOT" => Some(libc::SIGABRT),
        "POLL" => Some(libc::SIGIO),
        _ => name.parse().ok().or_else(|| format!("SIG{name}").parse().ok().map(|known: Signal| known as c_int)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_signal_is_a_name_a_number_or_a_real_time_offset() {
        let read = |text: &str| StopSignal::try_from(Scalar(text.to_owned())).ok().map(|signal| signal.0);
        let good = ["SIGQUIT", "quit\r", "3", "SigWinch", "SIGRTMIN+3", "RTMIN", "SIGRTMAX-1"];
        assert_eq!(good.map(read), [3, 3, 3, 28, 37, 34, 63].map(Some));
        assert_eq!(["", "0", "65", "-3", "QUITE", "RTMIN-1", "RTMAX+1", "RTMAX-40"].map(read), [None; 8]);
    }
}
