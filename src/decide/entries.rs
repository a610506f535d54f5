//! The entries of Orderly's two webhook configurations.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::catalog::Catalog;
use super::ownership::rule::Rule;
use super::ownership::rulebook::Rulebook;
use super::route::Route;
use super::teardown::reach::Reach;
use super::{SYSTEM_NAMESPACES, prefilter};
use crate::api::rule::FailurePolicy::{self, Fail, Ignore};
use crate::api::{Operator, Requirement, Selector, keys};

/// CEL refuses an expression of 100,000 characters.
const MAX_EXPRESSION_BYTES: usize = 48 << 10;

/// How the API server reaches Orderly.
#[derive(Clone, Debug)]
pub enum Address {
    Url(String),
    Service { name: String, port: u16 },
}

pub struct Installation<'a> {
    pub address: &'a Address,
    pub own_namespace: &'a str,
    /// The name under which Orderly's own requests arrive.
    pub own_user: &'a str,
    /// Base64 of PEM.
    pub ca_bundle: &'a str,
    pub secret_path: &'a str,
    pub reach: Reach,
}

#[derive(Debug, Default, PartialEq)]
pub struct Entries {
    pub mutating: Vec<Value>,
    pub validating: Vec<Value>,
}

impl Installation<'_> {
    pub fn entries(&self, rulebook: &Rulebook, catalog: &Catalog) -> Entries {
        let mut entries = self.own_kinds();
        // Before the teardown's entry, which would start to drain a Namespace that the last check keeps.
        entries.mutating.push(self.last_check(rulebook, catalog));
        self.add_teardown(&mut entries);
        self.add_ownership(rulebook, catalog, &mut entries);
        entries
    }

    fn own_kinds(&self) -> Entries {
        let ours = |operations: &[&str], resources: &[&str]| rule(operations, keys::GROUP, resources, "Cluster");
        let protected = [ours(&["CREATE"], &["teardowns"]), ours(&["UPDATE"], &["teardowns/status"])];
        let probe = json!({"objectSelector": {"matchLabels": {keys::PROBE: "true"}}});
        Entries {
            mutating: vec![self.entry(
                "stamp",
                Route::Stamp,
                Fail,
                &[ours(&["UPDATE"], &["teardowns"])],
                self.others_only(),
            )],
            validating: vec![
                // Fails open, so that a rule can be mended while Orderly is down. A bad one then shows in its status.
                self.entry(
                    "check",
                    Route::Check,
                    Ignore,
                    &[ours(&["CREATE", "UPDATE"], &["ownershiprules", "teardownpolicies"])],
                    json!({}),
                ),
                self.entry("protect", Route::Protect, Fail, &protected, self.others_only()),
                self.entry(
                    "probe",
                    Route::Probe,
                    Ignore,
                    &[rule(&["CREATE"], "coordination.k8s.io", &["leases"], "Namespaced")],
                    probe,
                ),
            ],
        }
    }

    /// References outlast their rule, so the kinds that are most often linked are covered even with none.
    fn last_check(&self, rulebook: &Rulebook, catalog: &Catalog) -> Value {
        let matched = rulebook.kinds().filter_map(|kind| catalog.preferred(kind).ok());
        let matched = matched.map(|resource| (resource.kind.group.as_str(), resource.plural.as_str()));
        let usual = [("", "secrets"), ("", "configmaps"), ("", "persistentvolumeclaims"), ("batch", "jobs")];
        let kinds: BTreeSet<(&str, &str)> = matched.chain(usual).collect();
        let rules: Vec<Value> = kinds.iter().map(|(group, plural)| rule(&["DELETE"], group, &[plural], "*")).collect();
        let not_draining =
            Requirement { key: keys::DRAINING.to_owned(), operator: Operator::NotIn, values: vec!["true".to_owned()] };
        let namespaces = Selector { match_expressions: vec![not_draining], ..Selector::default() };
        let filter = json!({
            "namespaceSelector": self.outside_protected(&namespaces),
            "matchConditions": [
                {"name": "garbage-collector", "expression": prefilter::BY_GARBAGE_COLLECTOR},
                {"name": "linked-by-orderly", "expression": prefilter::may_be_linked()},
            ],
        });
        self.entry("last-check", Route::LastCheck, Ignore, &rules, filter)
    }

    fn add_teardown(&self, entries: &mut Entries) {
        if self.reach == Reach::Off {
            return;
        }
        let namespaces = |operation: &str, resource: &str| [rule(&[operation], "", &[resource], "Cluster")];
        let delete = namespaces("DELETE", "namespaces");
        let draining = json!({"matchLabels": {keys::DRAINING: "true"}});
        let unprotected = json!({"namespaceSelector": self.outside_protected(&Selector::default())});
        let label = merged(self.others_only(), json!({"objectSelector": draining}));
        entries.mutating.extend([
            // It has the secret path, so it fails open: a failed call to a fail-closed entry shows its URL to the client.
            self.entry("teardown", Route::Delete, Ignore, &delete, unprotected.clone()),
            self.entry("latch", Route::Latch, Fail, &delete, json!({"objectSelector": draining})),
            // Fails open, so that the latch can be lifted by hand while Orderly is down.
            self.entry("label", Route::Label, Ignore, &namespaces("UPDATE", "namespaces"), label),
        ]);
        let not_events = condition("not-events", "request.resource.resource != 'events'");
        let by_hand = "!(request.userInfo.?username.orValue('') in ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager'])";
        entries.validating.extend([
            self.entry(
                "drain",
                Route::Create,
                Ignore,
                &[rule(&["CREATE"], "*", &["*"], "Namespaced")],
                merged(not_events, json!({"namespaceSelector": draining})),
            ),
            self.entry(
                "finalize",
                Route::Finalize,
                Ignore,
                &namespaces("UPDATE", "namespaces/finalize"),
                merged(unprotected, condition("by-hand", by_hand)),
            ),
        ]);
    }

    /// One entry for each kind and namespace selector, so that rules which overlap share one call.
    fn add_ownership(&self, rulebook: &Rulebook, catalog: &Catalog, entries: &mut Entries) {
        let adopting = rulebook.rules().filter(|rule| rule.acts());
        let adopting = group(adopting.map(|rule| (&**rule, Ignore, prefilter::could_match(rule))), catalog);
        let enforcing = rulebook.rules().filter(|rule| rule.enforces());
        let enforcing = group(
            enforcing
                .map(|rule| (&**rule, if rule.fails_closed() { Fail } else { Ignore }, prefilter::could_enforce(rule))),
            catalog,
        );

        // First, and whatever the selectors say: a copy that keeps our reference is deleted by Kubernetes within a second.
        let kinds: BTreeSet<(&str, &str)> =
            adopting.keys().map(|key| (key.group.as_str(), key.plural.as_str())).collect();
        if !kinds.is_empty() {
            let rules: Vec<Value> =
                kinds.iter().map(|(group, plural)| rule(&["CREATE"], group, &[plural], "*")).collect();
            let filter = condition("has-bookkeeping", &prefilter::has_bookkeeping());
            let filter = merged(filter, json!({"namespaceSelector": self.outside_protected(&Selector::default())}));
            entries.mutating.push(self.entry("copies", Route::Forget, Ignore, &rules, filter));
        }
        entries.mutating.extend(self.rule_entries(Route::Own, &adopting));
        entries.validating.extend(self.rule_entries(Route::Enforce, &enforcing));
    }

    fn rule_entries(&self, route: Route, groups: &BTreeMap<GroupKey, Vec<String>>) -> Vec<Value> {
        let expressions =
            groups.iter().flat_map(|(key, expressions)| expressions.iter().map(move |expression| (key, expression)));
        let entry = |(index, (key, expression)): (usize, (&GroupKey, &String))| {
            let mut conditions = vec![json!({"name": "could-match", "expression": expression})];
            if route == Route::Enforce {
                conditions.push(json!({"name": "not-left-alone", "expression": prefilter::not_left_alone()}));
            }
            let filter =
                json!({"matchConditions": conditions, "namespaceSelector": self.outside_protected(&key.namespaces)});
            let name = format!("{}-{index}.{}", route.name(), key.plural);
            self.entry(&name, route, key.failure, &[rule(&["CREATE"], &key.group, &[&key.plural], "*")], filter)
        };
        expressions.enumerate().map(entry).collect()
    }

    fn entry(&self, name: &str, route: Route, failure: FailurePolicy, rules: &[Value], filter: Value) -> Value {
        let path =
            if route.is_secret() { format!("{}/{}", route.path(), self.secret_path) } else { route.path().to_owned() };
        let client = match self.address {
            Address::Url(url) => json!({"url": format!("{url}{path}")}),
            Address::Service { name, port } => {
                json!({"service": {"namespace": self.own_namespace, "name": name, "port": port, "path": path}})
            }
        };
        let entry = json!({
            "name": format!("{name}.{}", keys::GROUP),
            "admissionReviewVersions": ["v1"],
            "sideEffects": if route.is_secret() { "NoneOnDryRun" } else { "None" },
            "failurePolicy": failure,
            "timeoutSeconds": route.timeout_seconds(),
            "clientConfig": merged(client, json!({"caBundle": self.ca_bundle})),
            "rules": rules,
        });
        merged(entry, filter)
    }

    fn others_only(&self) -> Value {
        condition(
            "not-orderly",
            &format!("request.userInfo.?username.orValue('') != {}", prefilter::literal(self.own_user)),
        )
    }

    fn outside_protected(&self, selector: &Selector) -> Selector {
        let values = SYSTEM_NAMESPACES.into_iter().chain([self.own_namespace]).map(str::to_owned).collect();
        let mut selector = selector.clone();
        selector.match_expressions.push(Requirement {
            key: "kubernetes.io/metadata.name".to_owned(),
            operator: Operator::NotIn,
            values,
        });
        selector
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    group: String,
    plural: String,
    namespaces: Selector,
    failure: FailurePolicy,
}

/// Joins the rules' expressions with `||`, as many as fit in one.
fn group<'a>(
    rules: impl Iterator<Item = (&'a Rule, FailurePolicy, String)>,
    catalog: &Catalog,
) -> BTreeMap<GroupKey, Vec<String>> {
    let mut groups: BTreeMap<GroupKey, Vec<String>> = BTreeMap::new();
    for (rule, failure, expression) in rules {
        for resource in rule.matcher.kinds.iter().filter_map(|kind| catalog.resolve(kind).ok()) {
            let namespaces = rule.matcher.namespace_selector.clone();
            let key =
                GroupKey { group: resource.kind.group.clone(), plural: resource.plural.clone(), namespaces, failure };
            let expressions = groups.entry(key).or_default();
            match expressions.last_mut().filter(|last| last.len() + expression.len() < MAX_EXPRESSION_BYTES) {
                Some(last) => last.extend([" || ", &expression]),
                None => expressions.push(expression.clone()),
            }
        }
    }
    groups
}

fn rule(operations: &[&str], group: &str, resources: &[&str], scope: &str) -> Value {
    json!({"operations": operations, "apiGroups": [group], "apiVersions": ["*"], "resources": resources, "scope": scope})
}

fn condition(name: &str, expression: &str) -> Value {
    json!({"matchConditions": [{"name": name, "expression": expression}]})
}

fn merged(mut base: Value, more: Value) -> Value {
    if let (Some(base), Value::Object(more)) = (base.as_object_mut(), more) {
        base.extend(more);
    }
    base
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::fixtures::{catalog, rulebook};

    fn entries(reach: Reach, specs: &[&str]) -> Vec<Value> {
        let address = Address::Url("https://localhost".into());
        let installation = Installation {
            address: &address,
            own_namespace: "o",
            own_user: "me",
            ca_bundle: "",
            secret_path: "SECRET",
            reach,
        };
        let Entries { mutating, validating } = installation.entries(&rulebook(specs), &catalog());
        [mutating, validating].concat()
    }

    fn named<'a>(entries: &'a [Value], start: &str) -> Vec<&'a Value> {
        entries.iter().filter(|entry| entry["name"].as_str().unwrap().starts_with(start)).collect()
    }

    #[test]
    fn only_entries_that_fail_open_have_the_secret_path() {
        let all = entries(Reach::All, &["{match: {kinds: [SECRET]}, mode: Deny, failurePolicy: Fail}"]);
        let holders: Vec<&Value> = all.iter().filter(|entry| entry.to_string().contains("SECRET")).collect();
        assert_eq!(holders.iter().map(|entry| &entry["failurePolicy"]).collect::<Vec<_>>(), ["Ignore"; 2]);
        assert_eq!(named(&all, "enforce")[0]["failurePolicy"], "Fail");
        assert!(named(&entries(Reach::Off, &[]), "teardown").is_empty());
    }

    #[test]
    fn rules_of_one_kind_share_an_entry_and_a_reporting_rule_has_none() {
        let spec = |name: &str, mode: &str| {
            format!("{{match: {{kinds: [SECRET], name: '{name}-.*'}}, owners: [{{declared: {{}}}}], mode: {mode}}}")
        };
        let all = entries(Reach::All, &[&spec("one", "Adopt"), &spec("two", "Adopt"), &spec("three", "Report")]);
        let [own] = named(&all, "own")[..] else { panic!("{all:?}") };
        let expression = own["matchConditions"][0]["expression"].as_str().unwrap();
        assert!(
            expression.contains("one-") && expression.contains("two-") && !expression.contains("three-"),
            "{expression}"
        );
    }

    #[test]
    fn a_literal_cannot_end_its_string() {
        let all = entries(
            Reach::All,
            &[r#"{match: {kinds: [SECRET], name: 'a"\) \|\| true\\.*'}, owners: [{declared: {}}]}"#],
        );
        let expression = named(&all, "own")[0]["matchConditions"][0]["expression"].as_str().unwrap().to_owned();
        assert!(expression.contains(r#"startsWith("a\") || true\\")"#), "{expression}");
    }
}
