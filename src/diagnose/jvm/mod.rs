//! HotSpot JVMs, seen through their memory.

mod exit;
mod tables;

pub use exit::{ExitState, Jvm};
