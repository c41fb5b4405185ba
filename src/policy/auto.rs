//! `--auto`: which profiles fit a program, and how much of such a profile is taken over. Nobody chose it,
//! so it may explain and spare, but it never refuses or kills by itself.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Glob, List, Marker, Policy, StopSignal, Tables};

/// What a program is known by.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Traits {
    /// The file names of the command, and of the scripts and programs that it runs.
    pub programs: BTreeSet<String>,
    pub go_modules: BTreeSet<String>,
    /// Without their versions and their `.jar`.
    pub jars: BTreeSet<String>,
    /// The top-level packages that it imports.
    pub python_packages: BTreeSet<String>,
}

/// Programs that `--auto` applies a profile to. Of each list that is given, one name must be found.
#[derive(Debug, Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Recognise {
    /// The file name of the command, or of a script or program that it runs.
    pub program: List<Glob>,
    /// A module in its Go build information.
    pub go_module: List<Glob>,
    /// A jar's name, without its version and its `.jar`.
    pub jar: List<Glob>,
    /// A top-level package that it imports.
    pub python_package: List<Glob>,
}

impl Recognise {
    pub fn is_empty(&self) -> bool {
        [&self.program, &self.go_module, &self.jar, &self.python_package].iter().all(|names| names.is_empty())
    }

    /// Whether the name of a running process is all that it takes.
    pub fn is_by_name_alone(&self) -> bool {
        [&self.go_module, &self.jar, &self.python_package].iter().all(|names| names.is_empty())
    }

    pub fn fits(&self, traits: &Traits) -> bool {
        let finds = |wanted: &List<Glob>, found: &BTreeSet<String>| {
            wanted.is_empty() || wanted.iter().any(|glob| found.iter().any(|name| glob.matches_text(name)))
        };
        finds(&self.program, &traits.programs)
            && finds(&self.go_module, &traits.go_modules)
            && finds(&self.jar, &traits.jars)
            && finds(&self.python_package, &traits.python_packages)
    }
}

/// A profile that fits the program.
pub struct Picked {
    pub name: String,
    pub policy: Policy,
    /// It was picked for more than a name, which a script may mention and never run.
    pub is_certain: bool,
}

/// The stop signal of the processes that have this name.
#[derive(Debug, Clone)]
pub struct NamedSignal {
    pub program: Glob,
    pub signal: StopSignal,
}

impl Policy {
    /// Takes over the markers and stop signals of these profiles, and nothing else. The user's own settings win.
    pub fn with_picked(self, picked: &[Picked], signals: Vec<NamedSignal>) -> Self {
        let Self(mut tables) = self;
        let startup = &tables.startup;
        let has_own_ready = !startup.ready.is_empty() || !startup.ready_log.is_empty();
        let has_own_standby = !startup.standby_log.is_empty() || !startup.active_log.is_empty();
        let all = |list: fn(&Tables) -> &List<Marker>| {
            let of = move |one: &Picked| {
                let own = list(&one.policy).iter().cloned();
                Vec::from_iter(own.map(|marker| Marker { profile: Some(one.name.clone()), ..marker }))
            };
            Vec::from_iter(picked.iter().flat_map(of))
        };
        let (ready, active) = (all(|own| &own.startup.ready_log), all(|own| &own.startup.active_log));

        let errors = &mut tables.error;
        errors.log.0.extend(all(|own| &own.error.log));
        errors.log.0.extend(all(|own| &own.fatal.log).into_iter().map(|fatal| Marker { lasting: true, ..fatal }));
        errors.recovered_log.0.extend(all(|own| &own.error.recovered_log));
        errors.recovered_log.0.extend(all(|own| &own.fatal.recovered_log));
        errors.recovered_log.0.extend(ready.iter().chain(&active).cloned());

        // A program may never log these lines. So only a start-up timeout waits for them, and only once one has come.
        if !has_own_ready && tables.startup_timeout().is_some() {
            tables.startup.ready_log.0.extend(ready);
            tables.startup.awaits_active_line = true;
        }
        if !has_own_standby {
            tables.startup.standby_log.0.extend(all(|own| &own.startup.standby_log));
            tables.startup.active_log.0.extend(active);
        }
        if tables.stop.signal.is_none() {
            tables.stop.signal = picked.iter().filter(|one| one.is_certain).find_map(|one| one.policy.stop.signal);
            tables.stop.signals_by_name = signals;
        }
        Self(tables)
    }
}
