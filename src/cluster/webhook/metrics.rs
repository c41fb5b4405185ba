//! What the webhook counts. No label comes from a pod.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

const BUCKETS: [f64; 10] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0];

type ByResult = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Clone)]
pub struct Metrics {
    containers: ByResult,
    lookups: ByResult,
    pub duration: Histogram,
    pub certificate_expiry: Gauge,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            containers: Family::default(),
            lookups: Family::default(),
            duration: Histogram::new(BUCKETS),
            certificate_expiry: Gauge::default(),
        };
        // A series that begins at zero shows its first increase.
        ["wrapped", "skipped"].into_iter().for_each(|result| metrics.count_containers(result, 0));
        ["found", "failed", "late"]
            .into_iter()
            .for_each(|result| _ = metrics.lookups.get_or_create(&[("result", result)]));
        let Self { containers, lookups, duration, certificate_expiry } = metrics.clone();
        registry.register("containers", "Containers that were wrapped, or left alone", containers);
        registry.register("lookups", "Look-ups of an image, in the cache or in its registry", lookups);
        registry.register("duration_seconds", "How long an answer took", duration);
        registry.register("certificate_expiry_seconds", "When the TLS certificate expires", certificate_expiry);
        metrics
    }

    pub fn count_containers(&self, result: &'static str, count: usize) {
        self.containers.get_or_create(&[("result", result)]).inc_by(count as u64);
    }

    pub fn count_lookup(&self, result: &'static str) {
        self.lookups.get_or_create(&[("result", result)]).inc();
    }
}
