//! `tofu destroy`, with the Kubernetes and Helm providers.

use std::{fs, path::PathBuf};

use super::{software::installed, tenant::*, *};
use crate::support::cases::clickhouse;

const TIMED_OUT: &str = "context deadline exceeded";

/// In seconds. In plain Kubernetes no wait would be long enough.
fn timeout(has_orderly: bool) -> u32 {
    if has_orderly { 300 } else { 15 }
}

struct Project(PathBuf);

impl Project {
    /// Applies a configuration for one provider, which can come only from the installed plug-ins.
    fn apply(provider: &str, configuration: Value) -> Self {
        let (project, mirror) = (Self(scratch_dir()), installed().opentofu.join("plugins"));
        // A mirror has one folder for each origin of its providers.
        let origin = fs::read_dir(&mirror).unwrap().next().unwrap().unwrap().file_name();
        let source = format!("{}/hashicorp/{provider}", origin.display());
        let required = json!({"terraform": {"required_providers": {provider: {"source": source}}}});
        fs::write(project.0.join("main.tf.json"), merged(configuration, required).to_string()).unwrap();
        let settings = format!("provider_installation {{\n  filesystem_mirror {{ path = {} }}\n}}\n", json!(mirror));
        fs::write(project.0.join("tofurc"), settings).unwrap();
        project.tofu("init").ok();
        project.tofu("apply -auto-approve").ok();
        project
    }

    /// It manages the namespace, and nothing in it.
    fn of_namespace(ns: &Namespace, timeout: u32) -> Self {
        let mut labels = ns.get(&ns.target())["metadata"]["labels"].take();
        labels.as_object_mut().unwrap().remove("kubernetes.io/metadata.name");
        let namespace =
            json!({"metadata": {"name": ns.name, "labels": labels}, "timeouts": {"delete": format!("{timeout}s")}});
        let configuration = json!({
            "provider": {"kubernetes": {"config_path": ns.kubeconfig()}},
            "import": [{"to": "kubernetes_namespace_v1.tenant", "id": ns.name}],
            "resource": {"kubernetes_namespace_v1": {"tenant": namespace}},
        });
        Self::apply("kubernetes", configuration)
    }

    fn tofu(&self, line: &str) -> Run {
        let tofu = Run::new(installed().opentofu.join("bin/tofu")).isolated().dir(&self.0);
        tofu.env("TF_CLI_CONFIG_FILE", self.0.join("tofurc")).line(line)
    }

    fn destroy(&self) -> Output {
        self.tofu("destroy -auto-approve -no-color").output()
    }

    fn state(&self) -> String {
        self.tofu("state list").ok().trim().to_owned()
    }

    #[track_caller]
    fn assert_destroys(&self, count: usize) {
        let output = self.destroy();
        assert!(output.code == Some(0) && output.says(&format!("Resources: {count} destroyed")), "{output}");
        assert_eq!(self.state(), "");
    }
}

fn destroys_a_namespace(cleanup: Duration) {
    beside_plain("tofu", |ns, has_orderly| {
        let project = Project::of_namespace(ns, timeout(has_orderly));
        let tenant = Tenant::new(ns, cleanup);

        if has_orderly {
            project.assert_destroys(1);
            assert!(!ns.exists(&ns.target()));
        } else {
            project.destroy().fails(1, TIMED_OUT);
            assert_eq!(project.state(), "kubernetes_namespace_v1.tenant");
        }
        tenant.assert_outcome(has_orderly);
    });
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_quick_drain_succeeds() {
    destroys_a_namespace(QUICK);
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_slow_drain_succeeds() {
    destroys_a_namespace(SLOW);
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_drain_that_outlasts_the_timeout_fails_the_run_and_finishes_by_itself() {
    beside_plain("tofu", |ns, has_orderly| {
        let project = Project::of_namespace(ns, 20);
        let tenant = Tenant::new(ns, ENDLESS);

        project.destroy().fails(1, TIMED_OUT);

        assert_eq!(project.state(), "kubernetes_namespace_v1.tenant");
        tenant.end_cleanup();
        tenant.assert_outcome(has_orderly);
        if has_orderly {
            project.assert_destroys(0);
        }
    });
}

fn destroys_a_release(cleanup: Duration) {
    beside_plain("tofu", |ns, has_orderly| {
        let widget = clickhouse::finalized(ns.object("widget/db"), "{}");
        let chart = clickhouse::chart(&[clickhouse::operator_objects(ns), vec![widget]].concat());
        // With no nodes, a wait for the Deployment would never end.
        let release = json!({"name": "db", "namespace": ns.name, "chart": chart, "wait": false});
        let configuration = json!({
            "provider": {"helm": {"kubernetes": {"config_path": ns.kubeconfig()}}},
            "resource": {"helm_release": {"db": release}},
        });
        let project = Project::apply("helm", configuration);
        let operator = clickhouse::operator(ns, ns, "widget", cleanup);

        project.assert_destroys(1);

        assert_uninstalled(ns, "widget/db", has_orderly);
        assert!(!ns.exists("deployment/operator"));
        assert_eq!(operator.cleaned().len(), usize::from(has_orderly));
    });
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_release_keeps_its_operator_for_a_quick_cleanup() {
    destroys_a_release(QUICK);
}

#[test]
#[ignore = "installs other software: cargo test --test e2e real:: -- --ignored"]
fn a_release_keeps_its_operator_for_a_slow_cleanup() {
    destroys_a_release(SLOW);
}
