//! One Helm chart holds an operator and a resource that it finalizes, as `ClickHouse`'s does.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{Api, FINALIZER, Manifest, Operator, merged, scratch_dir};

/// A chart with these objects. Gives its folder.
pub fn chart(objects: &[Value]) -> String {
    let folder = scratch_dir();
    fs::create_dir_all(folder.join("templates")).unwrap();
    fs::write(folder.join("Chart.yaml"), "{apiVersion: v2, name: stand-in, version: 1.0.0}").unwrap();
    for (number, object) in objects.iter().enumerate() {
        fs::write(folder.join(format!("templates/{number}.yaml")), format!("{object:#}")).unwrap();
    }
    folder.display().to_string()
}

/// The operator's Deployment, ServiceAccount and RBAC, all named `operator`, and its Service and its Secret.
pub fn operator_objects(api: &Api) -> Vec<Value> {
    let with = |kind: &str, fields: &str| merged(api.object(&format!("{kind}/operator")), fields);
    vec![
        with("deployment", "spec: {template: {spec: {serviceAccountName: operator}}}"),
        with("serviceaccount", "{}"),
        with("role", "rules: [{apiGroups: [test.orderly.dev], resources: ['*'], verbs: ['*']}]"),
        with(
            "rolebinding",
            "{roleRef: {kind: Role, name: operator}, subjects: [{kind: ServiceAccount, name: operator}]}",
        ),
        with("service", "spec: {ports: [{port: 80}], clusterIP: None}"),
        with("secret", "stringData: {password: chart-value-hunter2}"),
    ]
}

pub fn finalized(object: Value, fields: impl Manifest) -> Value {
    merged(merged(object, json!({"metadata": {"finalizers": [FINALIZER]}})), fields)
}

/// Whether the operator that is installed in this namespace could still be at work.
pub fn is_running(home: &Api) -> Result<(), String> {
    for kind in ["deployment", "serviceaccount", "role", "rolebinding", "secret"] {
        home.try_get(&format!("{kind}/operator")).check()?;
    }
    Ok(())
}

/// Cleans up `kinds` in `scope`. Each cleanup takes this long, and ends only if the operator in `home` still runs.
pub fn operator(home: &Api, scope: &Api, kinds: &str, cleanup: Duration) -> Operator {
    let (home, mut begun) = (home.clone(), HashMap::new());
    scope.operator(kinds, move |_, object| {
        let since = begun.entry(object["metadata"]["uid"].to_string()).or_insert_with(Instant::now);
        if since.elapsed() < cleanup { Err("still at work".to_owned()) } else { is_running(&home) }
    })
}
