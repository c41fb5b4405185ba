//! Chooses the containers of a pod that the options and its annotations ask for.

use serde_json::Value;

use super::annotations::{Annotations, Wishes};
use super::plan::{self, Mode};
use super::pod::Pod;
use super::{Summary, Workload, hazard, items, name_of, resources};

pub struct Selected<'a> {
    /// The JSON pointer of the container.
    pub pointer: String,
    pub container: &'a Value,
    pub wishes: Wishes,
    /// The user has asked for this very container, so a hazard does not keep it from being wrapped.
    pub is_forced: bool,
}

impl<'a> Pod<'a> {
    pub fn select(&self, summary: &mut Summary) -> Vec<Selected<'a>> {
        let Workload { name: workload, title, is_built_in, .. } = self.workload;
        let selectors = &self.plan.selectors;
        let containers = self.workload.containers(self.spec);
        let names = Vec::from_iter(containers.iter().map(|(_, container)| name_of(container)));
        let annotations = Annotations::read(self.metadata, &names, self.plan);
        let unannotated = Wishes { config: self.plan.config.clone(), is_wanted: None, entrypoint: None };
        let mut selected = Vec::new();
        for (index, (pointer, container)) in containers.into_iter().enumerate() {
            let name = name_of(container);
            let wishes = annotations.as_ref().map_or(&unannotated, |annotations| annotations.of(name));
            let is_named = plan::mark_matches(selectors, workload, name);
            let is_wanted = selectors.is_empty() && wishes.is_wanted == Some(true);
            let is_default = selectors.is_empty() && index < items(self.spec, "containers").len();
            if !container.is_object() || !(is_named || is_wanted || is_default) {
                continue;
            }
            if wishes.is_wanted == Some(false) {
                summary.skip(&self.place_of(container), 1, "its annotation says so");
            } else if !is_named && !is_wanted && !wishes.config.layers.is_for(&plan::identity(container)) {
                summary.skip(&self.place_of(container), 1, "the profile is for other containers");
                summary.not_in_profile += usize::from(!self.plan.config.layers.is_for(&plan::identity(container)));
            } else {
                let is_named_in_full = selectors.iter().any(|selector| selector.names_in_full(workload, name));
                let is_forced = is_named_in_full || wishes.is_wanted == Some(true);
                selected.push(Selected { pointer, container, wishes: wishes.clone(), is_forced });
            }
        }
        let Some(first) = selected.first() else { return selected };
        let reason = if let Err(reason) = annotations {
            reason
        } else if hazard::is_for_windows(self.spec) {
            "it is for Windows".to_owned()
        } else if self.plan.mode != Mode::Strict && !self.plan.uses_image_volume && resources::lacks_storage(self.spec)
        {
            "its limit on ephemeral-storage is under 32Mi, and must hold unwedge too".to_owned()
        } else if !is_built_in && !selectors.iter().any(|selector| selector.names_workload(workload)) {
            let name = name_of(first.container);
            format!("it is a custom resource; if that is a pod's template, give --container {workload}/{name}")
        } else {
            return selected;
        };
        summary.skip(title, selected.len(), &reason);
        Vec::new()
    }
}
