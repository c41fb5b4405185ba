//! The profiles that `--auto` may pick: the user's `auto_profile`s, and the built-in ones.

use std::path::Path;

use toml::{Table, Value};

use super::{Extras, Layer, Layers, profile, schema};
use crate::policy::{Fault, NamedSignal, Picked, PolicyError, Traits};

/// Each profile by its name, with the profiles that it names.
#[derive(Default)]
pub struct Offered(Vec<(String, Layers)>);

impl Offered {
    /// Loads and checks the `auto_profile`s of `askers`, so that a mistake in one shows whatever the program is.
    pub(super) fn by(askers: &[Layer]) -> Result<Self, PolicyError> {
        let mut all = Vec::new();
        for asker in askers {
            for (index, given) in asker.extras.auto_profile.iter().enumerate() {
                let (name, layer) = load(asker, index, given)?;
                if layer.extras.recognise.is_empty() {
                    let message = "this profile has no [[recognise]], so it would fit no program";
                    return Err(asker.blame(&Fault::new(&["auto_profile", &index.to_string()], message)));
                }
                let layers = Layers::without_offers(vec![layer])?;
                layers.resolve(|_| None)?;
                all.push((name, layers));
            }
        }
        Ok(Self(all))
    }

    /// The stop signal of each profile that knows its program by name.
    pub fn stop_signals(&self) -> Vec<NamedSignal> {
        let mut signals = Vec::new();
        for (_, layers) in self.0.iter().filter(|(_, layers)| layers.sets_stop_signal()) {
            let Some(signal) = layers.resolve(|_| None).ok().and_then(|policy| policy.stop.signal) else { continue };
            let by_name = layers.last().flat_map(|own| own.extras.recognise.iter()).filter(|it| it.is_by_name_alone());
            let programs = by_name.flat_map(|recognise| recognise.program.iter().cloned());
            signals.extend(programs.map(|program| NamedSignal { program, signal }));
        }
        signals
    }

    /// The profiles that fit a program. `variable` reads its environment, where a release may be named.
    pub fn pick(&self, traits: &Traits, variable: impl Fn(&str) -> Option<String>) -> Vec<Picked> {
        let reasons = |layers: &Layers| {
            let all = layers.last().flat_map(|own| own.extras.recognise.iter());
            Vec::from_iter(all.filter(|recognise| recognise.fits(traits)).cloned())
        };
        let fitting = Vec::from_iter(self.0.iter().filter(|(_, layers)| !reasons(layers).is_empty()));
        let mut picked = Vec::new();
        for (name, layers) in &fitting {
            let is_part_of_another = fitting.iter().any(|(other, more)| other != name && more.includes(layers));
            if !is_part_of_another && let Ok(policy) = layers.resolve(&variable) {
                let is_certain = reasons(layers).iter().any(|recognise| !recognise.is_by_name_alone());
                picked.push(Picked { name: name.clone(), policy, is_certain });
            }
        }
        picked
    }
}

fn load(asker: &Layer, index: usize, given: &Value) -> Result<(String, Layer), PolicyError> {
    let place = ["auto_profile", &index.to_string()];
    match given {
        Value::String(path) => {
            let name = Path::new(path).file_stem().unwrap_or_default().to_string_lossy();
            Ok((name.into_owned(), Layer::from_file(path.as_ref())?))
        }
        Value::Table(table) => {
            let name = format!("auto_profile {}", index + 1);
            check(table.clone()).map_err(|fault| asker.blame(&fault.under(&place)))?;
            let layer = Layer::new(&format!("{}, {name}", asker.name), None, table.clone())?;
            Ok((name, layer))
        }
        _ => Err(asker.blame(&Fault::new(&place, "expected the path of a profile, or a table"))),
    }
}

fn check(mut profile: Table) -> Result<(), Fault> {
    schema::refuse_misplaced_arrays(&profile)?;
    Extras::take(&mut profile)?.check(&profile)
}

impl Layers {
    /// All that `--auto` may pick from, less the profiles that the user has chosen outright.
    pub fn into_offered(mut self) -> Offered {
        let built_in = profile::BUILT_IN.iter().filter(|known| known.text.contains("[[recognise]]"));
        let load = |known: &profile::BuiltIn| {
            Some((known.name.to_owned(), Self::without_offers(vec![Layer::built_in(known).ok()?]).ok()?))
        };
        let Offered(mut all) = std::mem::take(&mut self.offered);
        all.extend(built_in.filter_map(load));
        all.retain(|(_, layers)| !self.includes(layers));
        Offered(all)
    }

    fn last(&self) -> impl Iterator<Item = &Layer> {
        self.all.last().into_iter()
    }

    fn includes(&self, profile: &Self) -> bool {
        profile.last().any(|wanted| self.all.iter().any(|layer| layer.name == wanted.name))
    }

    fn sets_stop_signal(&self) -> bool {
        self.all.iter().any(|layer| layer.table.get("stop").is_some_and(|stop| stop.get("signal").is_some()))
    }
}
