//! Hides from libyaml the few characters that it would read differently from kubectl.
//!
//! A character is hidden by putting a stand-in in its place, and the scalars that come back have
//! the stand-ins turned into the characters again. So a character that is hidden inside quotes or a
//! comment changes nothing, and this module does not need to know where those are.

use std::borrow::Cow;

pub const BOM: char = '\u{feff}';
/// Unicode reserves these two code points for a program's internal use.
const COLON: &str = "\u{fdd0}";
const BANG: &str = "\u{fdd1}";

pub struct Masked<'a> {
    pub text: Cow<'a, str>,
    replacements: Vec<Replacement>,
}

struct Replacement {
    masked_start: usize,
    masked_end: usize,
    original_end: usize,
}

impl<'a> Masked<'a> {
    pub fn new(original: &'a str) -> Self {
        let tags = tags_before_commas(original);
        let mut text = String::new();
        let mut replacements = Vec::new();
        let mut copied = 0;
        // A colon matters only before a comma or a closing bracket, and most texts have none there, nor any of the others.
        let has = |part: &str| memchr::memmem::find(original.as_bytes(), part.as_bytes()).is_some();
        let may_hide = !tags.is_empty() || [":,", ":]", ":}", "---#", "\u{feff}"].into_iter().any(has);
        for (at, found) in (if may_hide { original } else { "" }).match_indices([':', '!', '#', BOM]) {
            let before = &original[..at];
            let end = at + found.len();
            let stand_in = match found {
                ":" if ends_word_in_brackets(before, &original[end..]) => COLON,
                "!" if tags.binary_search(&at).is_ok() => BANG,
                // kubectl takes `---# note` for a separator, where YAML wants a space before the comment.
                "#" if before.strip_suffix("---").is_some_and(is_at_line_start) => " #",
                // Helm joins files that each begin with a byte order mark.
                "\u{feff}" if is_at_line_start(before) => "",
                _ => continue,
            };
            text += &original[copied..at];
            let masked_start = text.len();
            text += stand_in;
            replacements.push(Replacement { masked_start, masked_end: text.len(), original_end: end });
            copied = end;
        }
        let text = if replacements.is_empty() { original.into() } else { (text + &original[copied..]).into() };
        Self { text, replacements }
    }

    /// Turns an offset in the masked text into one in the original.
    pub fn original_offset(&self, offset: usize) -> usize {
        let passed = self.replacements.partition_point(|replacement| replacement.masked_start < offset);
        match self.replacements[..passed].last() {
            Some(last) => last.original_end + offset.saturating_sub(last.masked_end),
            None => offset,
        }
    }

    pub fn restore(&self, scalar: String) -> String {
        if self.replacements.is_empty() || scalar.is_ascii() {
            return scalar;
        }
        scalar.replace(COLON, ":").replace(BANG, "!")
    }
}

fn is_at_line_start(before: &str) -> bool {
    let before = before.strip_suffix(BOM).unwrap_or(before);
    before.is_empty() || before.ends_with('\n')
}

/// kubectl reads `[a:, b:]` as two words that end with a colon, and libyaml refuses it. After a quote or
/// a bracket, as in `{"a":[1]}`, both take the colon to end a key.
fn ends_word_in_brackets(before: &str, after: &str) -> bool {
    after.starts_with([',', ']', '}']) && !before.trim_ascii_end().ends_with(['"', '\'', '[', ']', '{', '}', ','])
}

/// The offsets of each `!` that may begin a tag which touches a comma, as in `[test, !, -f]`, in order.
/// kubectl takes such a tag, and libyaml-safer panics on it.
fn tags_before_commas(text: &str) -> Vec<usize> {
    let is_in_tag = |c: char| c.is_ascii_alphanumeric() || "!-_;/?:@&=+$.%~*'()".contains(c);
    let mut offsets = Vec::new();
    for comma in memchr::memchr_iter(b',', text.as_bytes()) {
        if let Some(verbatim) = text[..comma].strip_suffix('>') {
            let opening = verbatim.trim_end_matches(|c| !matches!(c, '<' | '>'));
            offsets.extend(opening.strip_suffix("!<").map(str::len));
        } else {
            let start = text[..comma].trim_end_matches(is_in_tag).len();
            offsets.extend(text[start..comma].match_indices('!').map(|(at, _)| start + at));
        }
    }
    offsets.sort_unstable();
    offsets
}
