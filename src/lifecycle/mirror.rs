//! Probes whose verdict is somebody else's, such as the kubelet's. Their failure is explained, and never ends anything.

use super::Action;

#[derive(Default, Clone, Copy)]
struct Mirror {
    has_passed: bool,
    /// In a row.
    failures: u32,
    is_reported: bool,
}

#[derive(Default)]
pub struct Mirrors(Vec<Mirror>);

impl Mirrors {
    /// A probe that has never passed is of a program that is still starting, so its failures are no news yet.
    pub fn note(&mut self, index: usize, has_passed: bool, limit: u32) -> Option<Action> {
        self.0.resize(self.0.len().max(index + 1), Mirror::default());
        let mirror = &mut self.0[index];
        if has_passed {
            let was_reported = mirror.is_reported;
            *mirror = Mirror { has_passed, ..Mirror::default() };
            return was_reported.then_some(Action::WithdrawFailingProbe { index });
        }
        mirror.failures = mirror.failures.saturating_add(1);
        let is_news = mirror.has_passed && mirror.failures >= limit && !mirror.is_reported;
        mirror.is_reported |= is_news;
        is_news.then_some(Action::ReportFailingProbe { index, failures: mirror.failures })
    }

    /// A probe that is failing, with its failures in a row, unless a failure has been reported already.
    pub fn unexplained(&self) -> Option<(usize, u32)> {
        if self.0.iter().any(|mirror| mirror.is_reported) {
            return None;
        }
        let failing = self.0.iter().enumerate().filter(|(_, mirror)| mirror.failures > 0);
        failing.max_by_key(|(_, mirror)| mirror.has_passed).map(|(index, mirror)| (index, mirror.failures))
    }
}
