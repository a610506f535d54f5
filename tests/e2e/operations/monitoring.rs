//! The metrics, and the alerts and the dashboard that rest on them.

use std::{collections::BTreeSet, env, fs, path::PathBuf};

use regex::Regex;

use super::widget_rule;
use crate::support::*;

fn promtool(line: &str) -> Run {
    // The last is where `.ci/run` unpacks it.
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(cache.map(|cache| cache.join("orderly/tools/prometheus/usr/bin")));
    let program = folders.map(|folder| folder.join("promtool")).find(|program| program.is_file());
    let program = program.expect("install promtool, from the package promtool or prometheus, or run .ci/run once");
    Run::new(program).isolated().dir(repository("manifests/monitoring")).line(line)
}

fn read(file: &str) -> String {
    fs::read_to_string(repository(file)).unwrap()
}

fn metric_names(text: &str) -> BTreeSet<String> {
    Regex::new("orderly_[a-z_]+").unwrap().find_iter(text).map(|name| name.as_str().to_owned()).collect()
}

#[test]
#[ignore = "needs promtool, which .ci/run installs before it runs this"]
fn the_alerts_pass_their_tests() {
    promtool("check rules --lint-fatal alerts.yaml").ok();
    promtool("test rules alerts.test.yaml").ok();
}

#[test]
#[ignore = "needs promtool, which .ci/run installs before it runs this"]
fn the_queries_of_the_dashboard_parse() {
    let dashboard: Value = serde_json::from_str(&read("manifests/monitoring/dashboard.json")).unwrap();
    let targets = dashboard.items("/panels").iter().flat_map(|panel| panel.items("/targets"));
    let rule = |(index, target): (usize, &Value)| json!({"record": format!("query{index}"), "expr": target.text("/expr").replace("$__rate_interval", "5m")});
    let rules: Vec<_> = targets.enumerate().map(rule).collect();
    assert!(!rules.is_empty());
    let groups = json!({"groups": [{"name": "dashboard", "rules": rules}]});
    promtool("check rules").arg(scratch_file("dashboard.yaml", groups.to_string())).ok();
}

#[test]
fn every_metric_that_is_alerted_on_drawn_or_documented_is_served() {
    let cluster = shared();
    let (ns, replica) = (cluster.namespace("metrics"), cluster.leader());
    let rule = ns.rule(merged(widget_rule(), "collect: {neverOwnedFor: 2s}"));
    ns.make("widget/a");
    ns.make("secret/a");
    ns.make("secret/b");
    let checked = cluster.namespace("metrics");
    let linking = checked.rule(widget_rule());
    checked.make("widget/a");
    checked.make("secret/a");
    checked.delete("widget/a");
    let drained = cluster.namespace("metrics");
    drained.finalized("widget/a");
    let _operator = drained.operator("widget", |_, _| Ok(()));
    let _client = drained.kubectl(format!("delete namespace {drained}")).spawn();

    for (name, labels) in [
        ("orderly_adoptions_total", format!("rule={rule},via=admission")),
        ("orderly_collections_total", format!("rule={rule}")),
        ("orderly_last_checks_total", format!("rule={linking},outcome=deleted")),
        ("orderly_objects", format!("rule={rule},state=owned")),
        ("orderly_rule_ready", format!("rule={rule}")),
        ("orderly_webhook_reachable", "probe=lease".to_owned()),
    ] {
        eventually(&format!("{name} is 1 for {labels}"), || replica.count(name, &labels) == 1);
    }
    eventually("the teardown is counted", || replica.count("orderly_teardowns", "phase=Completed") > 0);
    assert!(replica.count("orderly_reviews_total", "route=own,outcome=patched") > 0);
    assert!(replica.count("orderly_owner_lookups_total", "answer=absent") > 0);

    let page = replica.admin_get("/metrics").text;
    let samples: Vec<_> = page.lines().filter(|line| !line.starts_with('#')).collect();
    let served = metric_names(&samples.join("\n"));
    for file in ["manifests/monitoring/alerts.yaml", "manifests/monitoring/dashboard.json", "docs/reference/metrics.md"]
    {
        for name in metric_names(&read(file)) {
            assert!(served.contains(&name) || served.contains(&format!("{name}_bucket")), "{file} names {name}");
        }
    }
    let documented = metric_names(&read("docs/reference/metrics.md"));
    for name in served {
        assert!(documented.iter().any(|known| name.starts_with(known)), "docs/reference/metrics.md lacks {name}");
    }
}
