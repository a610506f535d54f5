//! The four cases. Every finding is read back from the cluster or from Vault.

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
    pub application: Vec<Finding>,
}

/// A namespace for each case, with its operators running.
pub struct Stage<'a> {
    pub tenant: Namespace,
    pub release: Namespace,
    database: Namespace,
    application: Namespace,
    vault: &'a Vault,
    vault_operator: Operator,
    cozystack: Cozystack,
}

impl<'a> Stage<'a> {
    pub fn new(cluster: &Cluster, vault: &'a Vault, name: &str) -> Self {
        let [tenant, release, database, application] = ["vault", "cozy", "clickhouse", "argo"]
            .map(|case| cluster.namespace_named(&format!("{case}-{name}"), json!({})));
        Self {
            vault,
            vault_operator: vault.operator(&tenant),
            cozystack: Cozystack::start(&release),
            tenant,
            release,
            database,
            application,
        }
    }

    /// Plays all at once, and gives each deletion `patience` to finish.
    pub fn play(&self, patience: Duration) -> Findings {
        thread::scope(|scope| {
            let vault = scope.spawn(|| self.delete_namespace(patience));
            let clickhouse = scope.spawn(|| self.uninstall_operator());
            let application = scope.spawn(|| self.delete_at_once(patience));
            Findings {
                cozystack: self.reinstall_release(patience),
                vault: vault.join().unwrap(),
                clickhouse: clickhouse.join().unwrap(),
                application: application.join().unwrap(),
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

        let exit = format!("exit {}", helm.code.unwrap_or(-1));
        vec![
            Finding { subject: "helm uninstall", good: helm.code == Some(0), seen: exit },
            finalizer(&operator),
            stuck(ns),
        ]
    }

    /// As Argo CD deletes an Application: all objects side by side, in the foreground, by its own account.
    fn delete_at_once(&self, patience: Duration) -> Vec<Finding> {
        let ns = &self.application;
        let mut objects = clickhouse::operator_objects(ns);
        objects.push(clickhouse::finalized(ns.object("widget/database"), "spec: {secretName: operator}"));
        let targets: Vec<String> = objects.iter().map(|object| ns.create(object).id()).collect();
        let operator = clickhouse::operator(ns, ns, "widget", secs(3));

        let argo = &ns.as_member("system:serviceaccount:argocd:argocd-application-controller", &["system:masters"]);
        thread::scope(|scope| {
            for target in &targets {
                scope.spawn(move || argo.try_delete_with(target, "propagationPolicy: Foreground"));
            }
        });

        let deadline = Instant::now() + patience;
        while targets.iter().any(|target| ns.exists(target)) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(200));
        }
        let operator_left: Vec<String> =
            targets[..targets.len() - 1].iter().filter(|it| ns.exists(it)).cloned().collect();
        vec![finalizer(&operator), stuck(ns), left("Left of the operator", &operator_left)]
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

fn finalizer(operator: &Operator) -> Finding {
    let good = !operator.cleaned().is_empty();
    let seen = if good { "ran while the operator did" } else { "never ran: the operator went first" };
    Finding { subject: "The finalizer", good, seen: seen.into() }
}

fn stuck(ns: &Namespace) -> Finding {
    let all: Vec<String> = ns.list("widget").iter().map(|object| format!("{}, Terminating", object.id())).collect();
    left("Stuck", &all)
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
