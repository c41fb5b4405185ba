//! Finds the flags of a command line whose grammar is not known.

pub struct Flag<'a> {
    /// The name with its dashes, as in `--port`.
    pub written: &'a str,
    /// What follows `=`, or else the next word if that is no flag. A switch may thus be given an operand.
    pub value: Option<&'a str>,
    /// The index of the word that holds the value, or of the flag if it has none.
    pub index: usize,
}

impl<'a> Flag<'a> {
    /// The name without dashes, since Go's flag package takes one as well as two.
    pub fn name(&self) -> &'a str {
        self.written.trim_start_matches('-')
    }

    /// Whether this flag, taken as a switch, is turned off.
    pub fn is_off(&self) -> bool {
        self.value.is_some_and(|value| crate::types::truth(value, None) == Some(false))
    }
}

pub fn flags<S: AsRef<str>>(words: &[S]) -> impl Iterator<Item = Flag<'_>> {
    words.iter().enumerate().filter_map(|(index, word)| {
        let word = word.as_ref();
        let (written, attached) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let name = written.strip_prefix('-')?.trim_start_matches('-');
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            return None;
        }
        let next = words.get(index + 1).map(AsRef::as_ref).filter(|next| attached.is_none() && !next.starts_with('-'));
        Some(Flag { written, value: attached.or(next), index: index + usize::from(next.is_some()) })
    })
}

/// The flag that last turns leader election on or off.
pub fn election_switch<S: AsRef<str>>(words: &[S]) -> Option<Flag<'_>> {
    const NAMES: [&str; 4] = ["leader-elect", "leader-election", "enable-leader-elect", "enable-leader-election"];
    flags(words).filter(|flag| NAMES.contains(&flag.name())).last()
}
