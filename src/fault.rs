//! Lets the tests make a debug build panic. A release build has none of it.

/// Panics if `UNWEDGE_TEST_PANIC` names this place.
pub fn inject(place: &str) {
    if cfg!(debug_assertions) && std::env::var_os("UNWEDGE_TEST_PANIC").is_some_and(|named| named == place) {
        panic!("injected");
    }
}
