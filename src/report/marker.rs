//! Words the cause of a verdict that rests on a line. Of the line, only the marker's named groups are shown.

use super::Secrets;
use crate::policy::{Marker, Part, parts};
use crate::text;

const MAX_GROUP_BYTES: usize = 100;
const MAX_NAME_BYTES: usize = 80;
/// The marker's name must still fit into a cause after these.
const MAX_ADVICE_BYTES: usize = 400;

pub fn account(marker: &Marker, line: &str, secrets: &Secrets) -> String {
    let mut title = match &marker.name {
        Some(name) => format!("marker {}", text::clip(name, MAX_NAME_BYTES)),
        None => format!("marker '{}'", text::clip(&secrets.mask(marker.pattern.source()), MAX_NAME_BYTES)),
    };
    if let Some(profile) = &marker.profile {
        title += &format!(" of profile {profile}");
    }
    let groups = marker.pattern.anywhere().ok().and_then(|regex| regex.captures(line.as_bytes()));
    let fill = |part| match part {
        Part::Text(text) => text.to_owned(),
        Part::Group(name) => {
            let range = groups.as_ref().and_then(|groups| groups.name(name)).map_or(0..0, |group| group.range());
            text::clip(&text::escape(&secrets.mask_part(line, range)), MAX_GROUP_BYTES)
        }
    };
    let templates = marker.cause.iter().chain(&marker.fix);
    let advice = Vec::from_iter(templates.map(|template| parts(template).into_iter().map(fill).collect::<String>()));
    match advice.is_empty() {
        true => format!("a line matched the {title}"),
        false => format!("{} ({title})", text::clip(&advice.join("; "), MAX_ADVICE_BYTES)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::Environment;
    use crate::policy::{Policy, from_table};

    fn account_of(marker: &str, line: &str) -> String {
        let marker: Marker = from_table(marker.parse::<toml::Table>().unwrap()).unwrap();
        let env = Environment::from_entries(&[c"DB_PASSWORD=made-up secret"]);
        account(&marker, line, &Secrets::of(&Policy::default(), &env, &[]))
    }

    const MARKER: &str =
        "pattern = 'no (?<what>[^ ]+)(?<more>!)?'\nname = 'n'\ncause = 'lacks ${what}${more}'\nfix = 'add it'";

    #[test]
    fn only_the_groups_of_a_line_are_shown() {
        assert_eq!(account_of(MARKER, "private: no widgets here"), "lacks widgets; add it (marker n)");
        assert_eq!(account_of("pattern = '^FA+IL'", "FAIL private"), "a line matched the marker '^FA+IL'");
    }

    #[test]
    fn a_group_is_masked_even_if_it_holds_only_part_of_a_secret() {
        assert_eq!(account_of(MARKER, "no made-up secret"), "lacks ${DB_PASSWORD}; add it (marker n)");
        assert_eq!(account_of(MARKER, "no db://app:hunter2@host"), "lacks db://app:***@host; add it (marker n)");
    }

    #[test]
    fn a_group_is_bounded_and_escaped() {
        let account = account_of(MARKER, &format!("no \x07{}", "é".repeat(10_000)));
        assert!(account.starts_with(r"lacks \u{7}é") && account.ends_with("...; add it (marker n)"), "{account}");
        assert!(account.len() < 2 * MAX_GROUP_BYTES);
    }
}
