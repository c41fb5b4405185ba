//! Reads the files that users give us. Every format becomes the same kind of tree, with source spans.

pub mod dotenv;
pub mod edit;
mod environment;
mod format;
pub mod hocon;
mod json;
pub mod keypath;
mod location;
pub mod pem;
mod problem;
pub mod properties;
mod read;
pub mod shell;
mod source;
mod stream;
pub mod toml;
mod tree;
mod write;
pub mod yaml;

#[cfg(test)]
mod tests;

pub use environment::{Environment, Narrower, Variable, Variables};
pub use format::Format;
pub use keypath::{KeyPath, Place, Reach};
pub use location::Location;
pub use problem::{Flaw, Problem};
pub use read::{open_regular, read_all, read_regular, read_text, too_large};
pub use source::Source;
pub use stream::Stream;
pub use tree::{Entry, Map, Node, Span, Value};
pub use write::{encode_like, replace_entry, replace_file};

/// The size limit of one document. A YAML stream may hold any number of documents.
pub const MAX_BYTES: u64 = 64 << 20;
pub const MAX_DEPTH: usize = 200;
/// The bytes that aliases, substitutions and includes may add to one document.
pub const MAX_EXPANSION: usize = 64 << 20;

#[derive(Debug)]
pub struct Document {
    /// The document's own text comes first, and then the files that it includes.
    pub sources: Vec<Source>,
    /// None if the document could not be read.
    pub root: Option<Node>,
    pub problems: Vec<Problem>,
    /// The document includes something that cannot be read here, so a key that seems absent may not be.
    pub is_partial: bool,
}

impl Document {
    pub fn new(source: Source, root: Option<Node>, problems: Vec<Problem>) -> Self {
        Self { sources: vec![source], root, problems, is_partial: false }
    }
}

/// What is known of one variable in the reading program's environment.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lookup<'a> {
    Set(&'a str),
    Unset,
    Unknown,
}

/// What a document's meaning depends on, besides its text.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub variable: &'a dyn Fn(&str) -> Lookup<'a>,
    /// False for a document inside a manifest, because the files that it includes are not on this machine.
    pub reads_files: bool,
    /// False if the program never resolves substitutions. Each substitution is then an unknown value.
    pub resolves: bool,
}
