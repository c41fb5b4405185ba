//! `unwedge inject`: adds unwedge to a manifest's workloads, or removes it.

use crate::cli::{InjectOptions, Settings, Usage};
use crate::sys::Invocation;

pub fn inject(_: &Invocation, settings: &Settings, _: &InjectOptions) -> Result<u8, Usage> {
    settings.export()?;
    Err(Usage("inject is not built yet".to_owned()))
}
