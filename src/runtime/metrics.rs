//! Prometheus metrics. Label values come from fixed lists or from rule names, so they are bounded.

use std::sync::LazyLock;

use prometheus_client::metrics::MetricType;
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
    pub descriptions: Vec<Description>,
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

/// For the reference.
pub struct Description {
    pub name: String,
    pub kind: MetricType,
    pub labels: &'static str,
    pub help: &'static str,
}

struct Described {
    registry: Registry,
    all: Vec<Description>,
}

impl Described {
    fn add<M: Metric + Clone + Default>(&mut self, name: &str, labels: &'static str, help: &'static str) -> M {
        self.add_this(M::default(), name, labels, help)
    }

    fn add_this<M: Metric + Clone>(&mut self, metric: M, name: &str, labels: &'static str, help: &'static str) -> M {
        let kind = metric.metric_type();
        let ending = if matches!(kind, MetricType::Counter) { "_total" } else { "" };
        self.all.push(Description { name: format!("orderly_{name}{ending}"), kind, labels, help });
        self.registry.register(name, help, metric.clone());
        metric
    }
}

impl Metrics {
    fn new() -> Self {
        let buckets: fn() -> Histogram =
            || Histogram::new([0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0]);
        let mut to = Described { registry: Registry::with_prefix("orderly"), all: Vec::new() };
        Self {
            reviews: to.add(
                "reviews",
                "`route`: the end of the webhook's path. `outcome`: `allowed`, `patched`, `denied`, `retry`, `error`, `malformed`",
                "Admission requests answered. A client that waits for a drain gets retry",
            ),
            review_seconds: to.add_this(
                Family::new_with_constructor(buckets),
                "review_duration_seconds",
                "`route`",
                "Time to answer. The routes start, delete, release, needs and hold keep clients waiting on purpose",
            ),
            lookups: to.add("owner_lookups", "`owner`. `answer`: `present`, `absent`, `unknown`", "Live reads of owners"),
            adoptions: to.add("adoptions", "`rule`. `via`: `admission`, `reconciler`", "Objects given an owner"),
            collections: to.add("collections", "`rule`", "Tracked objects deleted for lack of an owner"),
            last_checks: to.add(
                "last_checks",
                "`rule`, empty if that is gone. `outcome`: `deleted`, `keep`, `changed`, `uninstalled`, `used`, `unsaved`",
                "Deletions by owner reference that were carried out or stopped",
            ),
            save_failures: to.add("save_failures", "", "Deletions put off because no copy could be saved"),
            holds: to.add("holds", "", "Objects whose DELETE was refused for a cleanup"),
            certificate_expiry: to.add("certificate_expiry_timestamp_seconds", "", "When the serving certificate expires"),
            leader: to.add("leader", "", "1 on the replica that runs the controllers"),
            objects: to.add("objects", "`rule`. `state`: `owned`, `ownerless`, `unknown`", "Leader only: objects that a rule matches"),
            rule_ready: to.add("rule_ready", "`rule`", "Leader only: 1 while the rule is in force"),
            rule_halted: to.add("rule_halted", "`rule`", "Leader only: 1 once the rule has reached maxPerHour"),
            saved_bytes: to.add("saved_bytes", "", "Leader only: what the saved copies count against their limit"),
            teardowns: to.add("teardowns", "`phase`", "Leader only: Teardowns, the records of namespace deletions"),
            release_teardowns: to.add("release_teardowns", "`phase`", "Leader only: ReleaseTeardowns, the records of uninstalls"),
            held_objects: to.add(
                "held_objects",
                "`state`: `needed`, or `refused` once a DELETE is held",
                "Leader only: objects that a cleanup needs",
            ),
            reachable: to.add("webhook_reachable", "`probe`", "Leader only: 1 if the API server passed on the last probe"),
            registry: to.registry,
            descriptions: to.all,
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
