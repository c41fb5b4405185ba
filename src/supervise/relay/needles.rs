//! Words that a pattern cannot match without. A search for them passes over most lines at the speed
//! of memory, and the pattern need not even be compiled until one of them turns up.

use memchr::memmem::Finder;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind};

/// A shorter word is in most lines anyway.
const SHORTEST: usize = 3;
const MAX_WORDS: usize = 8;

/// Every match holds one of these. None if the pattern has no such words.
pub fn of(pattern: &str) -> Option<Vec<Finder<'static>>> {
    let parsed = ParserBuilder::new().utf8(false).build().parse(pattern).ok()?;
    Some(required(&parsed)?.into_iter().map(|word| Finder::new(word).into_owned()).collect())
}

fn required(pattern: &Hir) -> Option<Vec<&[u8]>> {
    match pattern.kind() {
        HirKind::Literal(word) => (word.0.len() >= SHORTEST).then(|| vec![&*word.0]),
        HirKind::Capture(group) => required(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => required(&repeated.sub),
        HirKind::Concat(parts) => {
            parts.iter().filter_map(required).max_by_key(|words| words.iter().map(|word| word.len()).min())
        }
        HirKind::Alternation(choices) => {
            let words = choices.iter().map(required).collect::<Option<Vec<_>>>()?.concat();
            (words.len() <= MAX_WORDS).then_some(words)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_every_match_holds_is_a_needle() {
        let words = |pattern| {
            let words = super::of(pattern)?.into_iter().map(|word| String::from_utf8(word.needle().to_vec()).unwrap());
            Some(words.collect::<Vec<_>>().join("|"))
        };
        assert_eq!(words("^[0-9]+ ERROR (a long optional part )?cannot start").unwrap(), "cannot start");
        assert_eq!(words("INFO (became leader|no election)+").unwrap(), "became leader|no election");
        for pattern in ["(?i)ready", "ready|[0-9]", "(ready)*", "^$"] {
            assert_eq!(words(pattern), None, "{pattern}");
        }
    }
}
