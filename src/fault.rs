//! Lets the tests make unwedge panic, so that they can hold the released binary to its promises.

use std::ffi::OsString;
use std::sync::LazyLock;

static PLACE: LazyLock<Option<OsString>> = LazyLock::new(|| std::env::var_os("UNWEDGE_TEST_PANIC"));

/// Panics if `UNWEDGE_TEST_PANIC` names this place.
pub fn inject(place: &str) {
    if PLACE.as_ref().is_some_and(|named| named == place) {
        panic!("injected");
    }
}
