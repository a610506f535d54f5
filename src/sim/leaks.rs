//! Seeded clusters with planted families and look-alike bystanders, for the precision and recall of `suggest`.
//!
//! `ORDERLY_CLUSTERS` sets how many clusters, and `ORDERLY_SEED` the first seed.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::play::one_in;
use crate::api::fixtures::at;
use crate::audit::leaks::families;
use crate::audit::leaks::fixtures::{World, id};

const WORDS: &str = "api web shop cart mail auth search blog orders users billing ledger media chat feed maps docs wiki \
    admin portal gateway worker router cache queue index stats alerts audit backup export import notify payments pricing \
    catalog reviews ratings checkout shipping invoices reports scheduler uploads thumbnails sessions profiles accounts \
    inventory warehouse partners loyalty support tickets forms surveys events calendar contacts tracking fraud risk \
    order-api user-api web-ui admin-ui mail-relay auth-proxy";
const PREFIXES: [&str; 6] = ["op-", "sync-", "pg.", "injector-", "ci-run-", "cert-"];
const SUFFIXES: [&str; 6] = ["-creds", "-admin-password", "-kubeconfig", "-ca", "-state", ".conn"];
const KEYS: [&str; 6] = ["example.com/for", "example.org/parent", "source", "acme.io/owner", "made-for", "acme.io/id"];
const OWNERS: [&str; 9] =
    ["Deployment", "StatefulSet", "CronJob", "Job", "Pod", "Widget", "Tenant", "Database", "Broker"];
/// The endings that people give by hand.
const BY_HAND: [&str; 5] = ["-root-ca", "-tls", "-config", "-backup", "-token"];

const YEAR: i64 = 365 * 86_400;

struct Cluster<'a> {
    rng: &'a mut Rng,
    world: World,
    namespaces: Vec<String>,
    /// For each family, its members and their owners, which may be gone.
    planted: Vec<BTreeMap<String, String>>,
}

/// How a program marks what it generates.
struct Form {
    kind: &'static str,
    owner_kind: &'static str,
    prefix: &'static str,
    suffix: &'static str,
    has_random_end: bool,
    /// `labels` or `annotations`, and the key.
    key: Option<(&'static str, &'static str)>,
    labels: Value,
    /// It was there before the owners were, and so made each object at once.
    is_prompt: bool,
}

impl Cluster<'_> {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        *self.rng.choice(items).unwrap()
    }

    fn word(&mut self) -> &'static str {
        self.pick(&WORDS.split_whitespace().collect::<Vec<_>>())
    }

    fn random(&mut self) -> String {
        (0..5).map(|_| char::from(self.pick(b"bcdfghjklmnpqrstvwxz2456789"))).collect()
    }

    fn namespace(&mut self) -> String {
        self.rng.choice(&self.namespaces).unwrap().clone()
    }

    /// Adds an object that was made at some time in a year, or just after the object `with` if that exists.
    fn add(&mut self, namespace: &str, kind: &str, name: &str, mut object: Value, with: &str) -> Option<String> {
        let created = match self.world.0.get(with).and_then(|(_, meta, _)| meta.creation_timestamp) {
            Some(then) => then + jiff::SignedDuration::from_secs(self.rng.i64(0..30)),
            None => at(self.rng.i64(0..YEAR)),
        };
        json_patch::merge(&mut object, &json!({"metadata": {"creationTimestamp": created}}));
        self.world.add(namespace, kind, name, object)
    }

    fn names_of(&self, kind: &str) -> Vec<(String, String)> {
        let all = self.world.0.values().filter(|(resource, ..)| resource.kind.kind == kind);
        all.map(|(_, meta, _)| (meta.namespace.clone(), meta.name.clone())).collect()
    }

    fn add_applications(&mut self) {
        for namespace in self.namespaces.clone() {
            for _ in 0..self.rng.usize(4..12) {
                let name = self.word();
                for kind in ["Deployment", "Service", "ServiceAccount"] {
                    self.add(&namespace, kind, name, json!({}), &id(&namespace, "Deployment", name));
                }
            }
        }
    }

    fn add_member(&mut self, form: &Form, namespace: &str, owner: &str, more: &Value) -> Option<String> {
        let mut object = json!({"metadata": {"labels": form.labels, "managedFields": [{"manager": "operator"}]}});
        let name = match form.key {
            Some((map, key)) => {
                json_patch::merge(&mut object, &json!({"metadata": {map: {key: owner}}}));
                format!("generated-{}", self.random())
            }
            None if form.has_random_end => format!("{}{owner}{}-{}", form.prefix, form.suffix, self.random()),
            None => format!("{}{owner}{}", form.prefix, form.suffix),
        };
        json_patch::merge(&mut object, &json!({"metadata": more}));
        if !form.is_prompt {
            json_patch::merge(&mut object, &json!({"metadata": {"creationTimestamp": at(YEAR)}}));
            return self.world.add(namespace, form.kind, &name, object);
        }
        self.add(namespace, form.kind, &name, object, &id(namespace, form.owner_kind, owner))
    }

    fn plant(&mut self, index: usize, owner_kind: &'static str) {
        let (prefix, suffix) = (PREFIXES[index], SUFFIXES[index]);
        let (prefix, suffix) = self.pick(&[(prefix, ""), ("", suffix), (prefix, suffix)]);
        let form = Form {
            kind: self.pick(&["Secret", "Secret", "ConfigMap"]),
            owner_kind,
            prefix,
            suffix,
            is_prompt: !one_in(self.rng, 4),
            has_random_end: one_in(self.rng, 5),
            key: self.pick(&[None, None, None, Some("labels"), Some("annotations")]).map(|map| (map, KEYS[index])),
            labels: if self.rng.bool() { json!({"generator": format!("g{index}")}) } else { json!({}) },
        };
        let is_generated = ["Job", "Pod"].contains(&owner_kind) || one_in(self.rng, 4);
        let owner = |cluster: &mut Self| {
            let word = cluster.word();
            (cluster.namespace(), if is_generated { format!("{word}-{}", cluster.random()) } else { word.to_owned() })
        };
        for _ in 0..if owner_kind == "Deployment" { 0 } else { self.rng.usize(3..15) } {
            let (namespace, name) = owner(self);
            self.add(&namespace, owner_kind, &name, json!({}), "");
        }
        // Some operators serve only the objects that ask for it.
        let percent = self.pick(&[100, 100, 100, 80, 50]);
        let (mut served, unserved): (Vec<_>, Vec<_>) =
            self.names_of(owner_kind).into_iter().partition(|_| self.rng.u32(..100) < percent);
        let live = served.len();
        for _ in 0..self.rng.usize(0..25) {
            let (namespace, name) = owner(self);
            served
                .extend((!self.world.0.contains_key(&id(&namespace, owner_kind, &name))).then_some((namespace, name)));
        }
        let mut members = BTreeMap::new();
        for (namespace, name) in served {
            let namespace = if namespace.is_empty() { self.namespace() } else { namespace };
            let member = self.add_member(&form, &namespace, &name, &json!({}));
            members.extend(member.map(|member| (member, id(&namespace, owner_kind, &name))));
        }
        self.planted.push(members);
        self.add_look_alikes(&form, &unserved, live);
    }

    /// These have the family's own form, and most have an owner's name in it.
    fn add_look_alikes(&mut self, form: &Form, unserved: &[(String, String)], live: usize) {
        let by_hand = json!({"labels": {"generator": null}, "managedFields": [{"manager": "kubectl-create"}]});
        let mut marks = vec![
            json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "r"}}),
            json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}),
            json!({"managedFields": [{"manager": "argocd-controller"}]}),
        ];
        // With no label to lack, it could not be told from a member by anyone.
        marks.extend((form.labels != json!({}) && live >= 3).then(|| by_hand.clone()));
        self.rng.shuffle(&mut marks);
        for ((namespace, name), marks) in unserved.iter().zip(marks) {
            let namespace = if namespace.is_empty() { self.namespace() } else { namespace.clone() };
            self.add_member(form, &namespace, name, &marks);
        }
        let namespace = self.namespace();
        self.add_member(form, &namespace, "smtp", &by_hand);
    }

    fn add_bystanders(&mut self) {
        let by_hand =
            |labels: Value| json!({"metadata": {"labels": labels, "managedFields": [{"manager": "kubectl-create"}]}});
        for suffix in BY_HAND {
            // People name some after an application, and the same ones in every namespace.
            let kind = self.pick(&["Secret", "ConfigMap"]);
            let applications = self.names_of("Deployment");
            let named: Vec<String> =
                (0..self.rng.usize(1..3)).map(|_| self.rng.choice(&applications).unwrap().1.clone()).collect();
            for namespace in self.namespaces.clone() {
                let others: Vec<String> = (0..self.rng.usize(0..4)).map(|_| self.word().to_owned()).collect();
                for name in named.iter().chain(&others) {
                    let with = if named.contains(name) { id(&namespace, "Deployment", name) } else { String::new() };
                    self.add(&namespace, kind, &format!("{name}{suffix}"), by_hand(json!({})), &with);
                }
            }
        }
        for (namespace, name) in self.names_of("Deployment") {
            let labels = json!({"app": name, "app.kubernetes.io/instance": name, "team": self.word()});
            let called = self.pick(&["", "server", "2"]);
            self.add(
                &namespace,
                "Secret",
                &format!("{name}{called}"),
                by_hand(labels),
                &id(&namespace, "Deployment", &name),
            );
        }
    }
}

#[derive(Debug, Default)]
struct Score {
    bystanders: usize,
    bystanders_tied: usize,
    ties: usize,
    wrong_ties: Vec<String>,
    families: usize,
    families_found: usize,
    owned: usize,
    owned_found: usize,
    gone: usize,
    gone_found: usize,
    wrongly_leaked: Vec<String>,
}

fn play(seed: u64, score: &mut Score) {
    let rng = &mut Rng::with_seed(seed);
    let namespaces = (0..rng.usize(1..6)).map(|index| format!("ns{index}")).collect();
    let (mut owners, mut forms) = (OWNERS, [0, 1, 2, 3, 4, 5]);
    rng.shuffle(&mut owners);
    rng.shuffle(&mut forms);
    let count = rng.usize(0..5);
    let mut cluster = Cluster { rng, world: World::default(), namespaces, planted: Vec::new() };
    cluster.add_applications();
    forms.into_iter().zip(owners).take(count).for_each(|(form, owner)| cluster.plant(form, owner));
    cluster.add_bystanders();

    let Cluster { world, planted, .. } = cluster;
    let survey = world.survey(&[]);
    let found = families(&survey);
    let (ties, truth) = (world.ties(&found), planted.iter().flatten().collect::<BTreeMap<_, _>>());
    let leaked = found.iter().filter(|family| family.owner().is_some()).flat_map(|family| &family.leaked);
    let leaked: BTreeSet<String> =
        leaked.map(|object| id(&object.namespace, &object.resource.kind.kind, &object.name)).collect();
    let is_gone = |member: &String| truth.get(member).is_some_and(|owner| !world.0.contains_key(*owner));
    let is_tied = |(member, owner): &(&String, &String)| ties.get(*member) == Some(*owner);

    let is_candidate =
        |id: &&String| (id.contains("/Secret/") || id.contains("/ConfigMap/")) && !truth.contains_key(id);
    score.bystanders += world.0.keys().filter(is_candidate).count();
    score.ties += ties.len();
    score.bystanders_tied += ties.keys().filter(|member| !truth.contains_key(member)).count();
    let wrong = ties.iter().filter(|(member, owner)| truth.get(member) != Some(owner));
    score
        .wrong_ties
        .extend(wrong.map(|(member, owner)| format!("seed {seed}: {member} -> {owner}, not {:?}", truth.get(member))));
    score.families += planted.len();
    score.families_found += planted.iter().filter(|members| members.iter().any(|pair| is_tied(&pair))).count();
    score.gone += truth.keys().filter(|member| is_gone(member)).count();
    score.gone_found += leaked.iter().filter(|member| is_gone(member)).count();
    score.owned += truth.keys().filter(|member| !is_gone(member)).count();
    score.owned_found += planted.iter().flatten().filter(is_tied).count();
    let is_wrong = |member: &&String| !truth.contains_key(member);
    score.wrongly_leaked.extend(leaked.iter().filter(is_wrong).map(|member| format!("seed {seed}: {member}")));
}

#[test]
fn planted_families_are_found_and_no_bystander_is_tied() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, mut score) = (setting("ORDERLY_SEED", 0), Score::default());
    (first..first + setting("ORDERLY_CLUSTERS", 150)).for_each(|seed| play(seed, &mut score));

    let Score {
        bystanders, bystanders_tied, ties, families, families_found, owned, owned_found, gone, gone_found, ..
    } = score;
    let (wrong, leaked) = (score.wrong_ties.len(), score.wrongly_leaked.len());
    println!(
        "{wrong} of {ties} ties are wrong. Of {bystanders} bystanders, {bystanders_tied} are tied and {leaked} said to have lost an owner"
    );
    println!(
        "found {families_found} of {families} families, {owned_found} of {owned} live owners, {gone_found} of {gone} leaks"
    );
    assert_eq!(score.wrong_ties[..wrong.min(30)], [""; 0]);
    assert!(leaked * 500 <= bystanders, "{:#?}", &score.wrongly_leaked[..leaked.min(30)]);
    assert!(families_found * 4 >= families * 3);
}
