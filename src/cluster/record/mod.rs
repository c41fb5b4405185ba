//! The record of what ended containers. It is read from the status of pods, and kept in Events.

pub mod controller;
mod ending;
mod event;
mod pod;
pub mod why;
