//! The built-in profiles, on lines that follow the format strings in each library's source.

use super::lines::Piece;
use super::markers::Markers;
use crate::document::Environment;
use crate::lifecycle::{Event, Observation};
use crate::policy::{Layer, Layers, Policy, Traits};
use crate::report::{Secrets, marker};

/// The policy that `--auto` makes for a program with this Go module, jar or Python package.
fn picked_for(name: &str) -> Policy {
    let layers = Layers::new(vec![Layer::from_toml("p", "auto = true\nstartup.timeout = '1m'".to_owned()).unwrap()]);
    let layers = layers.unwrap();
    let policy = layers.resolve(|_| None).unwrap();
    let names = || [name.to_owned()].into();
    let traits = Traits { go_modules: names(), jars: names(), python_packages: names(), ..Traits::default() };
    policy.with_picked(&layers.into_offered().pick(&traits, |_| None), Vec::new())
}

/// The cause of the error in `lines`, or else the last observation that they give.
fn meaning(policy: &Policy, lines: &str) -> String {
    let (mut markers, mut events) = (Markers::of(policy), Vec::new());
    markers.scan(Piece::Lines(lines.as_bytes()), &[], &mut events);
    match (markers.error_line(), events.last()) {
        (Some((marker, line)), _) => {
            let secrets = Secrets::of(policy, &Environment::default(), &[]);
            marker::account(marker, str::from_utf8(line).unwrap(), &secrets)
        }
        (None, Some(Event::Health(Observation::ErrorsOver))) => "Recovered".to_owned(),
        (None, Some(Event::Health(observation))) => format!("{observation:?}"),
        (None, _) => "Nothing".to_owned(),
    }
}

/// Each paragraph of the file is a name to recognise, a part of the meaning, and then the lines.
#[test]
fn each_line_has_its_meaning() {
    let cases = Vec::from_iter(include_str!("../../../tests/cases/operator-lines.txt").split("\n\n").skip(1));
    assert!(cases.len() > 30);
    for case in cases {
        let (heading, lines) = case.split_once('\n').unwrap();
        let (name, wanted) = heading.split_once(": ").unwrap();
        let meaning = meaning(&picked_for(name), lines);
        assert!(meaning.contains(wanted), "{case}\n{meaning}");
    }
}
