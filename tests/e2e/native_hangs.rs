//! native_hangs
