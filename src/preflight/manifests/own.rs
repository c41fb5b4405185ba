//! The settings that a container gives the unwedge inside it, as `inject` writes them.

use std::collections::HashMap;
use std::rc::Rc;

use crate::document::Environment;
use crate::document::shell::file_name;
use crate::kube::{Container, Word};
use crate::policy::{Layers, VARIABLE_PREFIX};

/// Gives the layers that some variables and arguments of unwedge stand for, or the mistake in them. It gives
/// none if they set nothing, start no program, or need a file, since that is in the image.
pub type ReadSettings = fn(&[(String, String)], &[String]) -> Result<Option<Layers>, String>;

type Key = (Vec<(String, String)>, Vec<String>);

/// The most sets of settings to cache.
const MAX_CACHED: usize = 256;

#[derive(Default)]
pub struct OwnSettings {
    pub read: Option<ReadSettings>,
    cache: HashMap<Key, Result<Option<Rc<Layers>>, String>>,
}

/// Whether a container may run unwedge with settings.
pub fn may_have_settings(container: &Container) -> bool {
    container.env.iter().any(|(name, ..)| name.starts_with(VARIABLE_PREFIX))
        || container.command.first().is_some_and(|(word, _)| file_name(word) == "unwedge")
}

impl OwnSettings {
    pub fn of(
        &mut self,
        container: &Container,
        env: &Environment,
        words: &[Word],
    ) -> Result<Option<Rc<Layers>>, String> {
        let (Some(read), Some(key)) = (self.read, key(container, env, words)) else { return Ok(None) };
        if self.cache.len() >= MAX_CACHED {
            self.cache.clear();
        }
        let layers = |(variables, arguments): &Key| Ok(read(variables, arguments)?.map(Rc::new));
        self.cache.entry(key).or_insert_with_key(layers).clone()
    }
}

/// Returns None if unwedge does not run, or if one of its settings cannot be known or comes from a Secret.
fn key(container: &Container, env: &Environment, words: &[Word]) -> Option<Key> {
    let own = match words.split_first() {
        _ if !may_have_settings(container) => return None,
        Some((first, rest)) if file_name(&first.text) == "unwedge" => rest,
        _ if container.has_command => return None,
        // The image's entrypoint may be unwedge itself, with these as its subcommand, or may start it.
        _ if container.identity.image_and_tag().0 == "unwedge" => words,
        _ => &[],
    };
    let options = &own[..own.iter().position(|word| word.text == "--").unwrap_or(own.len())];
    let arguments = options.iter().map(|word| Some(word.text.clone()).filter(|_| word.is_known && !word.is_secret));
    let ours = env.iter().filter(|(name, _)| name.starts_with(VARIABLE_PREFIX));
    let variables = ours.map(|(name, own)| Some((name.to_owned(), own.value.clone().filter(|_| !own.is_secret)?)));
    Some((variables.collect::<Option<_>>()?, arguments.collect::<Option<_>>()?))
}
