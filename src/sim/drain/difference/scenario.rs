//! A namespace generated from a seed: its objects, and what each finalizer needs present and gone.

use fastrand::Rng;
use serde::Serialize;
use serde_json::{Value, json};

use crate::sim::play::one_in;

/// Two kinds of one vendor, and one of another.
const CUSTOM: [&str; 3] =
    ["Widget.test.orderly.dev", "Gadget.test.orderly.dev", "IAMServiceAccountKey.iam.cnrm.cloud.google.com"];

/// Objects are named by their place in the list.
#[derive(Clone, Default, Serialize)]
pub struct Object {
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub spec: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<usize>,
    /// With one, the object has a finalizer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleanup: Option<Cleanup>,
    /// It is an operator, or something that one runs on.
    #[serde(skip)]
    pub serves_operator: bool,
}

#[derive(Clone, Default, Serialize)]
pub struct Cleanup {
    pub present: Vec<usize>,
    pub gone: Vec<usize>,
    pub traits: Vec<Trait>,
    /// The Deployment that runs it, if that is in the namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<usize>,
    /// The part of `present` that step 1 promises to spare.
    #[serde(skip)]
    pub promised: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Trait {
    /// Silent for longer than `widenAfter`.
    Slow,
    /// Without what it needs, it removes its finalizer all the same.
    GivesUp,
    /// It deletes what it waits for, among the objects that it owns.
    DeletesDependents,
    WaitsForTerminating,
}

impl Object {
    pub fn is_credential(&self) -> bool {
        matches!(self.kind, "Secret" | "ConfigMap")
    }
}

pub fn generate(rng: &mut Rng) -> Vec<Object> {
    let mut objects = Vec::new();
    let operator = one_in(rng, 3).then(|| add_workload(&mut objects, rng, true).0);
    let mut backends = Vec::new();
    for _ in 0..rng.usize(..3) {
        let (workload, is_served) = add_workload(&mut objects, rng, false);
        backends.extend(is_served.then_some(workload));
    }
    for kind in ["Secret", "Secret", "ConfigMap", "PersistentVolumeClaim"] {
        objects.extend(rng.bool().then(|| Object { kind, ..Object::default() }));
    }
    let first_custom = objects.len();
    for index in first_custom..first_custom + rng.usize(1..6) {
        let cleanup = (index == first_custom || !one_in(rng, 4)).then(Cleanup::default);
        let owner = rng.choice(first_custom..index).filter(|_| one_in(rng, 4));
        objects.push(Object { kind: CUSTOM[rng.usize(..3)], owner, cleanup, ..Object::default() });
    }
    let customs = first_custom..objects.len();
    for object in objects[..first_custom].iter_mut().filter(|object| !object.serves_operator) {
        object.owner = rng.choice(customs.clone()).filter(|_| one_in(rng, 5));
        object.cleanup = one_in(rng, 20).then(Cleanup::default);
    }
    // A backend whose Service the drain takes in its ordinary order is no longer behind one.
    backends.retain(|workload| {
        let mut lineage = std::iter::successors(Some(workload + 1), |index| objects[*index].owner);
        lineage.all(|index| objects[index].cleanup.is_none())
    });
    for index in 0..objects.len() {
        let target = rng.choice(customs.clone()).filter(|other| *other != index && index >= first_custom && rng.bool());
        let is_reference = rng.bool();
        if let Some(target) = target {
            let (field, name) = (objects[target].kind.split('.').next().unwrap().to_lowercase(), format!("o{target}"));
            objects[index].spec =
                if is_reference { json!({field + "Ref": {"name": name}}) } else { json!({field + "Name": name}) };
        }
        if objects[index].cleanup.is_some() {
            let credentials = (0..objects.len()).filter(|other| objects[*other].is_credential() && *other != index);
            let promised = credentials.chain(backends.clone()).chain(target.filter(|_| is_reference));
            let promised = promised.filter(|other| *other != index && one_in(rng, 3)).collect();
            let operator = operator.filter(|_| rng.bool());
            objects[index].cleanup = Some(Cleanup { operator, ..cleanup(&objects, index, promised, rng) });
        }
    }
    objects
}

/// Gives the Deployment, and whether a Service selects it. That is the next object.
fn add_workload(objects: &mut Vec<Object>, rng: &mut Rng, serves_operator: bool) -> (usize, bool) {
    let mut add = |kind, spec| {
        objects.push(Object { kind, spec, serves_operator, ..Object::default() });
        objects.len() - 1
    };
    let mut pod = json!({"serviceAccountName": if serves_operator { "operator" } else { "default" }});
    if one_in(rng, 3) {
        let claim = format!("o{}", add("PersistentVolumeClaim", Value::Null));
        pod["volumes"] = json!([{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]);
    }
    let workload = add("Deployment", Value::Null);
    let labels = json!({"app": format!("o{workload}")});
    let is_served = rng.bool().then(|| add("Service", json!({"selector": labels}))).is_some();
    objects[workload].spec = json!({"template": {"metadata": {"labels": labels}, "spec": pod}});
    (workload, is_served)
}

fn cleanup(objects: &[Object], index: usize, promised: Vec<usize>, rng: &mut Rng) -> Cleanup {
    let others: Vec<usize> = (0..objects.len()).filter(|other| *other != index).collect();
    let name = format!("\"o{index}\"");
    let mut gone: Vec<usize> = match rng.u8(..12) {
        0 => others.iter().copied().filter(|other| objects[*other].spec.to_string().contains(&name)).collect(),
        1 | 2 => others.iter().copied().filter(|other| objects[*other].owner == Some(index)).collect(),
        3 => objects[index].owner.into_iter().collect(),
        4 | 5 => rng.choice(others.iter().copied()).into_iter().collect(),
        _ => Vec::new(),
    };
    gone.retain(|other| !promised.contains(other));
    let unannounced = rng.choice(others).filter(|other| !gone.contains(other) && one_in(rng, 8));
    let chances =
        [(Trait::Slow, 4), (Trait::GivesUp, 2), (Trait::DeletesDependents, 2), (Trait::WaitsForTerminating, 80)];
    let traits = chances.into_iter().filter(|(_, chances)| one_in(rng, *chances)).map(|(given, _)| given).collect();
    let present = promised.iter().copied().chain(unannounced).collect();
    Cleanup { present, gone, traits, operator: None, promised }
}
