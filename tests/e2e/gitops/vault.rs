//! vault-config-operator needs a fresh token to clean up in Vault, which a Terminating namespace refuses.

use super::rig::objects::{Live, binding, namespace, object, role, workload};
use super::rig::{CLEAN, LIMIT, World, private_pair, programs, side_by_side};
use crate::support::{cases::Vault, *};

const OPERATOR: &str = "vault-config-operator";

fn install_operator(world: &World, vault: &Vault) {
    let (url, health) = (vault.url().to_owned(), Port::claim());
    let address = health.address();
    world.node.add_program(OPERATOR, move || {
        let run = programs::require().run(OPERATOR).env("ENABLE_WEBHOOKS", "false").env("VAULT_ADDR", &url);
        run.line(format!("--metrics-bind-address=0 --health-probe-bind-address={health}"))
    });
    let rules = "
        rules:
          - {apiGroups: [redhatcop.redhat.io], resources: ['*'], verbs: ['*']}
          - {apiGroups: [''], resources: [namespaces, secrets, events, serviceaccounts/token], verbs: ['*']}";
    let role = role("", OPERATOR, rules);
    world.apply_all(&[namespace(OPERATOR), binding("", OPERATOR, &role, OPERATOR, &[OPERATOR]), role]);
    world.apply_all(&workload("Deployment", OPERATOR, OPERATOR));
    world.node.wait_listening(OPERATOR, address);
}

/// With `has_own_role`, the password and its engine log in with a role and a policy of the same namespace.
fn tenant(ns: &str, has_own_role: bool) -> Vec<Value> {
    let resource = |kind: &str, name: &str, role: &str, spec: Value| {
        let spec = merged(json!({"authentication": {"path": "kubernetes", "role": role}}), spec);
        object("redhatcop.redhat.io/v1alpha1", kind, ns, name, json!({"spec": spec}))
    };
    let app = format!("{ns}-app");
    let login = if has_own_role { &app } else { "platform" };
    let policy = r#"path "*" { capabilities = ["create", "read", "update", "delete", "list", "sudo"] }"#;
    let role = json!({"path": "kubernetes", "policies": [app], "targetServiceAccounts": ["default"],
        "targetNamespaces": {"targetNamespaces": [ns]}});
    let format = "length = 20\nrule \"charset\" {\ncharset = \"abcdefghijklmnopqrstuvwxyz\"\nmin-chars = 1\n}";
    let password = json!({"path": format!("{ns}/kv"), "secretKey": "password",
        "secretFormat": {"inlinePasswordPolicy": format}});
    // Without this, the operator's own update is invalid.
    let config = json!({"listingVisibility": "hidden"});
    vec![
        resource("AuthEngineMount", "users", "platform", json!({"path": ns, "type": "userpass", "config": config})),
        resource("Policy", &app, "platform", json!({"policy": policy})),
        resource("KubernetesAuthEngineRole", &app, "platform", role),
        resource("SecretEngineMount", "kv", login, json!({"path": ns, "type": "kv", "config": config})),
        resource("RandomSecret", "password", login, password),
    ]
}

#[test]
#[ignore = "needs the controllers"]
fn deleting_the_namespace_leaves_vault_clean() {
    side_by_side(&private_pair("vault", &["redhatcop.redhat.io"]), &[()], |world, ()| {
        let vault = Vault::start(world);
        install_operator(world, &vault);
        for has_own_role in [false, true] {
            delete_tenant(world, &vault, has_own_role);
        }
    });
}

fn delete_tenant(world: &World, vault: &Vault, has_own_role: bool) {
    let ns = world.namespace("vault");
    if has_own_role && world.has_orderly() {
        ns.preset(OPERATOR);
    }
    let objects = tenant(&ns.name, has_own_role);
    for object in &objects {
        vault.track(&world.create(object));
        // The operator cleans up only what it has reconciled.
        eventually(&format!("{} is reconciled", object.id()), || {
            let live = world.live(object).unwrap();
            let is_done = live.condition("ReconcileSuccessful")["status"] == "True" && !live.finalizers().is_empty();
            if is_done { Ok(()) } else { Err(live) }
        });
    }
    assert_eq!(vault.remaining(&ns).len(), objects.len());

    let with = if has_own_role { "its own role, and the preset" } else { "a role from elsewhere" };
    let case = world.begin(format!("Vault: a namespace with {with}"));
    ns.kubectl(format!("delete namespace {ns} --wait=false")).ok();

    let is_refused = |object: &Value| world.live(object).is_some_and(|it| it.to_string().contains("being terminated"));
    let outcome = case.settle(LIMIT, || {
        if objects.iter().all(is_refused) {
            return Ok(format!("stuck: {} left in Vault", vault.remaining(&ns).len()));
        }
        world.all_gone([&namespace(&ns.name)])?;
        Ok(match vault.remaining(&ns).len() {
            0 => CLEAN.to_owned(),
            left => format!("{left} left in Vault"),
        })
    });
    outcome.expect(Some("stuck: 5 left in Vault"), CLEAN);
}
