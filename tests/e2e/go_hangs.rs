//! go_hangs
