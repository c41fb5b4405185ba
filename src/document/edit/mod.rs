//! Changes a YAML or JSON document in place, and leaves every other byte as it is.
//!
//! `fix` makes the changes of `check --fix`, and `lists` those of `inject`. Each works out the tree that it
//! intends and the cuts that should produce it. `splice` makes the cuts, and returns the new text only if
//! it reads as that tree.

mod fix;
mod layout;
pub mod lists;
mod splice;
mod style;
mod syntax;

pub use fix::{Edit, apply};
