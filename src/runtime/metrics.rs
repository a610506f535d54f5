//! Prometheus metrics. Label values come from fixed lists or from rule names, so they are bounded.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

type Fixed<const N: usize> = [(&'static str, &'static str); N];
type ByRule<const N: usize> = [(&'static str, String); N];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    registry: Registry,
    pub reviews: Family<Fixed<2>, Counter>,
    pub review_seconds: Family<Fixed<1>, Histogram, fn() -> Histogram>,
    pub lookups: Family<Fixed<2>, Counter>,
    pub adoptions: Family<ByRule<2>, Counter>,
    pub collections: Family<ByRule<1>, Counter>,
    pub last_checks: Family<ByRule<2>, Counter>,
    pub save_failures: Counter,
    pub saved_bytes: Gauge,
    pub certificate_expiry: Gauge,
    pub leader: Gauge,
    pub objects: Family<ByRule<2>, Gauge>,
    pub rule_ready: Family<ByRule<1>, Gauge>,
    pub rule_halted: Family<ByRule<1>, Gauge>,
    pub teardowns: Family<ByRule<1>, Gauge>,
    pub release_teardowns: Family<ByRule<1>, Gauge>,
    pub holds: Counter,
    pub held_objects: Family<Fixed<1>, Gauge>,
    pub reachable: Family<Fixed<1>, Gauge>,
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let buckets: fn() -> Histogram =
            || Histogram::new([0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0]);
        let mut registry = Registry::with_prefix("orderly");
        let to = &mut registry;
        let timings = Family::new_with_constructor(buckets);
        let last_checks_help = "Deletions by owner reference that were carried out or stopped";
        let expiry_help = "When the serving certificate expires";
        let reachable_help = "Whether the API server passed the last probe to Orderly";
        Self {
            reviews: add(to, "reviews", "Admission reviews answered", Family::default()),
            review_seconds: add(to, "review_duration_seconds", "Time to answer a review", timings),
            lookups: add(to, "owner_lookups", "Live look-ups of owners", Family::default()),
            adoptions: add(to, "adoptions", "Objects linked to an owner", Family::default()),
            collections: add(to, "collections", "Objects deleted by the collector", Family::default()),
            last_checks: add(to, "last_checks", last_checks_help, Family::default()),
            save_failures: add(to, "save_failures", "Deletions put off for want of a copy", Counter::default()),
            saved_bytes: add(to, "saved_bytes", "What the saved copies count against their limit", Gauge::default()),
            certificate_expiry: add(to, "certificate_expiry_timestamp_seconds", expiry_help, Gauge::default()),
            leader: add(to, "leader", "Whether this replica runs the controllers", Gauge::default()),
            objects: add(to, "objects", "Objects that a rule matches", Family::default()),
            rule_ready: add(to, "rule_ready", "Whether a rule is in force", Family::default()),
            rule_halted: add(to, "rule_halted", "Whether a rule has passed maxPerHour", Family::default()),
            teardowns: add(to, "teardowns", "Teardown records", Family::default()),
            release_teardowns: add(to, "release_teardowns", "ReleaseTeardown records", Family::default()),
            holds: add(to, "holds", "Objects whose DELETE was refused for a cleanup", Counter::default()),
            held_objects: add(to, "held_objects", "Objects that a cleanup needs", Family::default()),
            reachable: add(to, "webhook_reachable", reachable_help, Family::default()),
            registry,
        }
    }

    pub fn count_adoption(&self, rule: &str, via: &str) {
        self.adoptions.get_or_create(&[("rule", rule.to_owned()), ("via", via.to_owned())]).inc();
    }

    /// A replica that no longer leads would go on reporting its last view.
    pub fn forget_leadership(&self) {
        self.leader.set(0);
        self.saved_bytes.set(0);
        self.objects.clear();
        self.rule_ready.clear();
        self.rule_halted.clear();
        self.teardowns.clear();
        self.release_teardowns.clear();
        self.held_objects.clear();
        self.reachable.clear();
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
