//! `unwedge profiles`, `rules` and `schema`: describe what is built in, for people and for editors.

use crate::cli::{Topic, Usage};
use crate::policy::{self, RuleId};

pub fn page(topic: &Topic) -> Result<String, Usage> {
    Ok(match topic {
        Topic::Profiles(None) => {
            policy::BUILT_IN.iter().map(|profile| format!("{:19} {}\n", profile.name, summary(profile.text))).collect()
        }
        Topic::Profiles(Some(name)) => {
            policy::built_in(name.split('@').next().unwrap_or(name)).map_err(Usage)?.text.to_owned()
        }
        Topic::Rules(None) => {
            RuleId::ALL.iter().map(|id| format!("{:18} {}\n", id.name(), id.about().summary)).collect()
        }
        Topic::Rules(Some(id)) => rule(id.parse().map_err(Usage)?),
        Topic::Schema => format!("{:#}\n", policy::schema()),
    })
}

fn summary(profile: &str) -> String {
    let table = profile.parse::<toml::Table>().unwrap_or_default();
    table.get("about").and_then(|about| about.get("summary")?.as_str()).unwrap_or_default().to_owned()
}

fn rule(id: RuleId) -> String {
    let name = id.name();
    let about = id.about();
    let example: String = about.example.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "{name}: {}\n\nWhy: {}\n\nExample:\n{example}\nTo allow it: --allow {name} or --allow {name}:SUBJECT, or in a policy:\n    \
         check.allow = [\"{name}:SUBJECT\"]\n",
        about.summary, about.why
    )
}
