//! The values in a document that a `[[compare]]` names.

use super::Reading;
use crate::document::{Value, Variable};
use crate::policy::Policy;

/// A name from a comparison, and its value in a document. A key that is not set has none.
pub type Compared = (String, Option<Variable>);

impl Reading<'_> {
    pub fn compared(&self, policy: &Policy) -> Vec<Compared> {
        let Some(root) = self.root().filter(|root| !root.node.is_null()) else { return Vec::new() };
        let mut all = Vec::new();
        for name in policy.compare.iter().flat_map(|comparison| comparison.names()) {
            let key =
                policy.keys(name).next().filter(|key| self.rules.iter().any(|rule| std::ptr::eq(*rule, key.file)));
            let Some(key) = key.filter(|_| !policy.is_variable(name)) else { continue };
            let found = key.path.select(root.clone(), key.file.ignore_case).find(|place| !place.node.is_null());
            let is_hidden = || {
                let is_unknown = |reach| matches!(reach, crate::document::Reach::Short { at, .. } if at.node.value == Value::Unknown);
                self.document.is_partial
                    || key.path.follow(root.clone(), key.file.ignore_case).into_iter().any(is_unknown)
            };
            if found.is_none() && is_hidden() {
                continue;
            }
            let variable = found.map(|place| Variable {
                is_secret: self.is_secret() || self.written(place.node.span).contains('$'),
                ..Variable::new(place.node.text().map(String::from), self.point_at(&place))
            });
            all.push((name.to_owned(), variable));
        }
        all
    }
}
