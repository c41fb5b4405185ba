//! With no `match`, a policy does not say which containers run its program. Another program's flags would all be
//! unknown, so only the containers that look most like the program get findings about flags.

use std::collections::HashSet;

use crate::kube::Container;
use crate::preflight::Finding;
use crate::preflight::flags::{Checked, Likeness};

#[derive(Default)]
pub struct Candidates {
    all: Vec<Candidate>,
    pods: usize,
}

struct Candidate {
    likeness: Likeness,
    /// Its image, and what it runs from that image.
    program: (String, Option<String>),
    is_init: bool,
    findings: Vec<Finding>,
}

impl Candidates {
    pub fn count_pod(&mut self) {
        self.pods += 1;
    }

    pub fn add(&mut self, container: &Container, name: Option<&str>, checked: Checked) {
        let image = container.identity.image_and_tag().0;
        let is_named = checked.program.is_none() && name == Some(image);
        let likeness = if is_named { Likeness::Named } else { checked.likeness };
        let program = (image.to_owned(), checked.program);
        self.all.push(Candidate { likeness, program, is_init: container.is_init, findings: checked.findings });
    }

    pub fn finish(self) -> Vec<Finding> {
        let best = self.all.iter().map(|one| one.likeness).max().unwrap_or_default();
        if best == Likeness::None {
            let only = self.all.into_iter().find(|one| !one.is_init).filter(|_| self.pods == 1);
            return only.map(|one| one.findings).unwrap_or_default();
        }
        let chosen: HashSet<_> =
            self.all.iter().filter(|one| one.likeness == best).map(|one| one.program.clone()).collect();
        self.all.into_iter().filter(|one| chosen.contains(&one.program)).flat_map(|one| one.findings).collect()
    }
}
