//! The three cases. Every finding is read back from the cluster or from Vault.

use std::thread;

use crate::support::{
    Cluster, Duration, Instant, Namespace, Object, Operator,
    cases::{Cozystack, Vault, clickhouse},
    json, secs,
};

/// Twice the 5 s after which Kubernetes begins to empty a namespace.
pub const SHORT_WAIT: Duration = secs(10);
pub const LONG_WAIT: Duration = secs(40);

pub struct Finding {
    pub subject: &'static str,
    pub good: bool,
    pub seen: String,
}

pub struct Findings {
    pub vault: Vec<Finding>,
    pub cozystack: Vec<Finding>,
    pub clickhouse: Vec<Finding>,
}

/// A namespace for each case, with its operators running.
pub struct Stage<'a> {
    pub tenant: Namespace,
    pub release: Namespace,
    database: Namespace,
    vault: &'a Vault,
    vault_operator: Operator,
    cozystack: Cozystack,
}

impl<'a> Stage<'a> {
    pub fn new(cluster: &Cluster, vault: &'a Vault, name: &str) -> Self {
        let [tenant, release, database] =
            ["vault", "cozy", "clickhouse"].map(|case| cluster.namespace_named(&format!("{case}-{name}"), json!({})));
        Self {
            vault,
            vault_operator: vault.operator(&tenant),
            cozystack: Cozystack::start(&release),
            tenant,
            release,
            database,
        }
    }

    /// Plays all at once, and gives each deletion `patience` to finish.
    pub fn play(&self, patience: Duration) -> Findings {
        thread::scope(|scope| {
            let vault = scope.spawn(|| self.delete_namespace(patience));
            let clickhouse = scope.spawn(|| self.uninstall_operator());
            Findings {
                cozystack: self.reinstall_release(patience),
                vault: vault.join().unwrap(),
                clickhouse: clickhouse.join().unwrap(),
            }
        })
    }

    fn delete_namespace(&self, patience: Duration) -> Vec<Finding> {
        let ns = &self.tenant;
        self.vault.provision_tenant(ns);
        let start = Instant::now();
        let kubectl = ns.kubectl(format!("delete namespace {ns} --timeout={}s", patience.as_secs())).output();
        let exit = format!("exit {} after {} s", kubectl.code.unwrap_or(-1), start.elapsed().as_secs());
        let namespace = ns.find(&ns.target());
        let (cleaned, remaining) = (self.vault_operator.cleaned(), self.vault.remaining(ns));
        let operator = match self.vault_operator.last_error() {
            Some(error) if cleaned.is_empty() => wrap(&error),
            _ => format!("cleaned {}", cleaned.join("\nand ")),
        };
        vec![
            Finding { subject: "kubectl delete ns", good: kubectl.code == Some(0), seen: exit },
            Finding {
                subject: "The namespace",
                good: namespace.is_none(),
                seen: namespace.map_or("gone".into(), |namespace| format!("still {}", namespace.phase())),
            },
            Finding { subject: "The operator", good: !cleaned.is_empty(), seen: operator },
            left("Left in Vault", &remaining),
        ]
    }

    fn uninstall_operator(&self) -> Vec<Finding> {
        let ns = &self.database;
        let objects =
            [clickhouse::operator_objects(ns), vec![clickhouse::finalized(ns.object("widget/database"), "{}")]];
        ns.helm("install clickhouse").arg(clickhouse::chart(&objects.concat())).ok();
        let operator = clickhouse::operator(ns, ns, "widget", secs(3));

        let helm = ns.helm("uninstall clickhouse").output();

        let is_clean = !operator.cleaned().is_empty();
        let stuck: Vec<String> =
            ns.list("widget").iter().map(|object| format!("{}, Terminating", object.id())).collect();
        let finalizer = if is_clean { "ran while the operator did" } else { "never ran: the operator went first" };
        vec![
            Finding {
                subject: "helm uninstall",
                good: helm.code == Some(0),
                seen: format!("exit {}", helm.code.unwrap_or(-1)),
            },
            Finding { subject: "The finalizer", good: is_clean, seen: finalizer.into() },
            left("Left after uninstall", &stuck),
        ]
    }

    fn reinstall_release(&self, patience: Duration) -> Vec<Finding> {
        self.cozystack.install();
        let owners = Cozystack::LEFTOVERS.map(|target| self.release.get(target).owners()).concat();
        let old_key = self.cozystack.ca_key();

        self.cozystack.uninstall();
        let deadline = Instant::now() + patience;
        while !self.cozystack.leftovers().is_empty() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(200));
        }
        let leftovers: Vec<_> = self.cozystack.leftovers().into_iter().map(String::from).collect();

        self.cozystack.install();
        let is_new = self.cozystack.ca_key() != old_key;
        vec![
            Finding {
                subject: "Owners of two Secrets\nand a hook Job",
                good: owners.len() == Cozystack::LEFTOVERS.len(),
                seen: if owners.is_empty() { "none".into() } else { owners.join("\n") },
            },
            left("Left after uninstall", &leftovers),
            Finding {
                subject: "The next CA key",
                good: is_new,
                seen: if is_new { "new" } else { "the old one" }.into(),
            },
        ]
    }
}

fn left(subject: &'static str, things: &[String]) -> Finding {
    Finding {
        subject,
        good: things.is_empty(),
        seen: if things.is_empty() { "nothing".into() } else { things.join("\n") },
    }
}

fn wrap(text: &str) -> String {
    const WIDTH: usize = 36;
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            _ => lines.push(word.into()),
        }
    }
    lines.join("\n")
}
