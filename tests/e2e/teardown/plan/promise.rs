//! A plan is a promise: random objects are planned and deleted, and what went is compared with the plan.

use std::collections::BTreeSet;
use std::thread;

use fastrand::Rng;

use super::*;

const SEEDS: u64 = 8;
const OBJECTS: usize = 16;

/// Two namespaces and a CRD, with objects that own and name each other.
struct World {
    homes: [Namespace; 2],
    crd: String,
    /// Each with the index of its namespace, and its `TYPE/NAME`.
    objects: Vec<(usize, String, Value)>,
}

impl World {
    fn new(rng: &mut Rng) -> Self {
        let homes = [shared().namespace("promise"), shared().namespace("promise")];
        let (group, mut objects) = (format!("{}.example.com", homes[0]), Vec::<(usize, String, Value)>::new());
        shared().install_crds(&[crd(&format!("{group}/v1"), "Database")]);
        let database = format!("database.{group}");
        // The garbage collector looks for new kinds every 30 seconds.
        let nobody = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": unique("none")});
        let stray = format!("{database}/stray");
        homes[0].make_with(&stray, json!({"metadata": {"ownerReferences": [nobody]}}));
        eventually_within(secs(120), "the garbage collector knows the kind", || !homes[0].exists(&stray));
        for number in 0..OBJECTS {
            let kind = *rng.choice(&["widget", "gadget", "clusterwidget", "secret", "configmap", &database]).unwrap();
            let (home, is_global) = (rng.usize(..2), kind == "clusterwidget");
            let is_near = |(at, _, it): &&(usize, String, Value)| {
                it.text("/metadata/namespace").is_empty() || (*at == home && !is_global)
            };
            let near: Vec<&Value> = objects.iter().filter(is_near).map(|it| &it.2).collect();
            let count = rng.usize(..3);
            let owners: Vec<Value> = rng.choose_multiple(near.iter(), count).iter().map(|it| it.reference()).collect();
            let mut fields = json!({"metadata": {"ownerReferences": owners}});
            let secret = near.iter().rfind(|it| it.text("/kind") == "Secret");
            if let Some(secret) = secret.filter(|_| !["secret", "configmap"].contains(&kind) && rng.bool()) {
                fields["spec"] = json!({"secretRef": {"name": secret.name()}});
            }
            if ["widget", &database].contains(&kind) && rng.bool() {
                fields["metadata"]["finalizers"] = json!([FINALIZER]);
            }
            let target = format!("{kind}/{}-{number}", homes[0]);
            let object = homes[home].make_with(&target, fields);
            objects.push((home, target, object));
        }
        Self { homes, crd: format!("customresourcedefinition/databases.{group}"), objects }
    }

    fn names(&self, test: impl Fn(&Namespace, &str, &Value) -> bool) -> BTreeSet<String> {
        let all = self.objects.iter().filter(|(home, target, object)| test(&self.homes[*home], target, object));
        all.map(|(.., object)| object.name().to_owned()).collect()
    }

    fn gone(&self) -> BTreeSet<String> {
        self.names(|home, target, _| home.try_get(target).code == 404)
    }
}

/// Gives how many objects went.
fn keeps_its_promise(seed: u64) -> usize {
    let mut rng = Rng::with_seed(seed);
    let world = World::new(&mut rng);
    let (home, target, _) = &world.objects[rng.usize(..OBJECTS / 3)];
    let home = &world.homes[*home];
    let target =
        [home.target(), world.crd.clone(), target.clone(), target.clone()][usize::try_from(seed % 4).unwrap()].clone();
    let kinds = format!("widget,database.{}.example.com", world.homes[0]);
    let _operators = world.homes.each_ref().map(|home| home.operator(&kinds, |_, _| Ok(())));

    let plan = home.orderly(format!("plan {target} -o json")).json();
    eventually("the DELETE is accepted", || [200, 404].contains(&home.try_delete(&target).code));

    let lists = |part: &str, object: &Value| plan.items(part).iter().any(|it| it["name"] == object.name());
    let promised = world.names(|_, own, object| own == target || lists("/destroyed", object));
    eventually_within(secs(120), &format!("seed {seed}: {promised:?} go with {target}"), || {
        let gone = world.gone();
        if gone.is_superset(&promised) { Ok(()) } else { Err(format!("{gone:?} went")) }
    });
    // Nothing more can go once each object that stays has an owner that stays, or never had one.
    let orphans = world.names(|_, _, object| {
        let owners = object.items("/metadata/ownerReferences");
        !owners.is_empty() && owners.iter().all(|it| promised.contains(it.text("/name")))
    });
    assert!(orphans.is_subset(&promised), "seed {seed}: {orphans:?} will go too");
    world.homes.iter().find(|it| it.is_active()).unwrap().flush_garbage();
    assert_eq!(world.gone(), promised, "seed {seed}: {target}");
    let has_lost =
        |object: &Value| promised.contains(object.text("/spec/secretRef/name")) && !promised.contains(object.name());
    assert_eq!(world.names(|_, _, it| lists("/stranded", it)), world.names(|_, _, it| has_lost(it)), "seed {seed}");
    promised.len()
}

#[test]
fn what_goes_and_what_stays_is_what_the_plan_said() {
    let went: usize = thread::scope(|scope| {
        let runs: Vec<_> = (0..SEEDS).map(|seed| scope.spawn(move || keeps_its_promise(seed))).collect();
        runs.into_iter().map(|run| run.join().unwrap()).sum()
    });
    assert!(went > OBJECTS, "only {went} objects went");
}
