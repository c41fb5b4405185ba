//! What each fuzz target runs, and what it asserts. It builds only with `--cfg fuzzing`, which cargo-fuzz sets.

mod damage;
pub mod documents;
pub mod dumps;
pub mod files;
mod input;
pub mod messages;
pub mod runtimes;
