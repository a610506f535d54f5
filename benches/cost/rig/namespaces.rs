//! The kinds that a namespace can hold, and its end where no controller runs.

use super::wire::{Endpoint, fan_out};
use crate::support::*;

/// Operators bring their kinds in groups.
const KINDS_PER_GROUP: usize = 10;

/// The path in `default` of each kind that Kubernetes' own namespace controller would list.
pub fn collections(api: &Api) -> Vec<String> {
    let get = |path: &str| api.request("GET", path, &Value::Null).json();
    let groups = get("/apis");
    let versions = groups.items("/groups").iter().map(|group| group.text("/preferredVersion/groupVersion"));
    let mut paths = Vec::new();
    for root in versions.map(|version| format!("/apis/{version}")).chain(["/api/v1".into()]) {
        for resource in get(&root).items("/resources") {
            let can = |verb| resource.items("/verbs").contains(&json!(verb));
            if resource["namespaced"] == true && can("list") && can("delete") {
                paths.push(format!("{root}/namespaces/default/{}", resource.text("/name")));
            }
        }
    }
    paths
}

/// Adds CRDs until there are this many such kinds, and returns their paths once each can be listed.
pub fn grow_to(api: &Api, kinds: usize) -> Vec<String> {
    let (endpoint, path) = (Endpoint::of(api), api.path("crd"));
    let definition = |index| crd(&format!("g{}.example.com/v1", index / KINDS_PER_GROUP), &format!("Thing{index}"));
    let requests: Vec<_> =
        (collections(api).len()..kinds).map(|index| endpoint.request("POST", &path, &definition(index))).collect();
    fan_out(&mut endpoint.connect_many(4), &requests);
    let paths = eventually("the kinds are served", || Some(collections(api)).filter(|paths| paths.len() >= kinds));
    // The first list of a kind starts its cache, and is refused until that is ready.
    eventually("every kind can be listed", || {
        paths.iter().filter(|path| !api.request("GET", path, &Value::Null).is_ok()).count() == 0
    });
    paths
}

/// Removes a Terminating namespace as the namespace controller would, or Orderly would take it for stuck.
pub fn finalize(api: &Api, name: &str) {
    let target = format!("namespace/{name}");
    let namespace = api.get(&target);
    assert!(namespace.is_deleting(), "{name} was not deleted");
    let controller = api.as_member("system:kube-controller-manager", &["system:masters"]);
    controller
        .request("PUT", &api.path(&format!("{target}/finalize")), &merged(namespace, "spec: {finalizers: []}"))
        .ok();
}
