//! vault-config-operator: cleanup needs a fresh token, which a Terminating namespace refuses.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Api, Cluster, Http, Manifest, Namespace, Object, Operator, Port, Process, Reply, Tool, merged, scratch_file, tool,
};

const KINDS: &str = "randomsecret,secretenginemount,kubernetesauthenginerole,policy,authenginemount";
const ALLOW_ALL: &str = r#"path "*" { capabilities = ["create", "read", "update", "delete", "sudo"] }"#;

#[derive(Clone)]
struct Client {
    http: Http,
    url: Arc<str>,
    token: String,
}

impl Client {
    fn call(&self, method: &str, path: &str, body: &Value) -> Reply {
        let url = format!("{}/v1/{path}", self.url);
        self.http.send(method, &url, &[("x-vault-token", &self.token)], body.to_string().into())
    }

    /// Logs in as the object says, with a token that is asked for now.
    fn login(&self, api: &Api, object: &Value) -> Result<Self, String> {
        let authentication = &object["spec"]["authentication"];
        let token = api.try_token(authentication.text("/serviceAccount/name")).result()?;
        let login = json!({"role": authentication["role"], "jwt": token["status"]["token"]});
        let session = self.call("POST", &format!("auth/{}/login", authentication.text("/path")), &login).result()?;
        Ok(Self { token: session.text("/auth/client_token").into(), ..self.clone() })
    }
}

/// A real Vault in dev mode. It has Kubernetes auth at `kubernetes`, a role `platform` that may do
/// anything, and a key-value engine at `kv`.
pub struct Vault {
    root: Client,
    provisioned: Mutex<Vec<String>>,
    _process: Process,
    _port: Port,
}

impl Vault {
    pub fn start(cluster: &Cluster) -> Self {
        let home = cluster.namespace("vault-system");
        let (port, token) = (Port::claim(), format!("{:032x}", fastrand::u128(..)));
        // With clustering on, Vault also takes the next port, which is not ours.
        let config = scratch_file("vault.hcl", "disable_clustering = true");
        let flags = format!("-dev-listen-address={port} -dev-root-token-id={token} '-config={config}'");
        let log = cluster.logs().join(format!("{home}.log"));
        let process = tool(Tool::Vault, "server -dev -dev-no-store-token").line(flags).log_to(log).spawn();
        let root = Client { http: Http::plain(), url: format!("http://{port}").into(), token };
        // The dev server's own engine is the last thing that it sets up.
        process.wait_until("Vault is ready", || root.call("GET", "sys/mounts/secret", &Value::Null).check());

        cluster.within("").grant(&format!("system:serviceaccount:{home}:default"), "create", "tokenreviews");
        let auth = json!({
            "kubernetes_host": cluster.url(),
            "kubernetes_ca_cert": cluster.ca(),
            "token_reviewer_jwt": home.try_token("default").ok()["status"]["token"],
            "disable_local_ca_jwt": true,
        });
        for (path, body) in [
            ("sys/auth/kubernetes", json!({"type": "kubernetes"})),
            ("auth/kubernetes/config", auth),
            ("sys/policies/acl/platform", json!({"policy": ALLOW_ALL})),
            ("auth/kubernetes/role/platform", role("*", &json!(["platform"]))),
            ("sys/mounts/kv", json!({"type": "kv"})),
        ] {
            root.call("POST", path, &body).ok();
        }
        Self { root, provisioned: Mutex::default(), _process: process, _port: port }
    }

    pub fn url(&self) -> &str {
        &self.root.url
    }

    /// Lets `remaining` look for the counterpart of an object that a real operator provisions.
    pub fn track(&self, object: &Value) {
        self.provisioned.lock().push(counterpart(object).0);
    }

    /// Creates `KIND/NAME` with its finalizer, and its counterpart in Vault. Unless the spec says
    /// otherwise, it logs in as `platform`.
    #[track_caller]
    pub fn provision(&self, ns: &Namespace, target: &str, spec: impl Manifest) -> Value {
        let login = json!({"path": "kubernetes", "role": "platform", "serviceAccount": {"name": "default"}});
        let finalizer = format!("controller-{}", ns.object(target).text("/kind").to_lowercase());
        let spec = merged(json!({"authentication": login}), spec);
        let object = ns.make_with(target, json!({"metadata": {"finalizers": [finalizer]}, "spec": spec}));
        let (path, content) = counterpart(&object);
        self.root.login(ns, &object).unwrap().call("POST", &path, &content).ok();
        self.provisioned.lock().push(path);
        object
    }

    /// A password and a policy, which log in with a role that outlives the namespace.
    pub fn provision_tenant(&self, ns: &Namespace) {
        self.provision(ns, "randomsecret/password", format!("path: kv/{ns}"));
        self.provision(ns, "policy/reader", format!("name: {ns}-reader"));
    }

    /// A password and its engine, which log in with a role and a policy of the same namespace.
    pub fn provision_tenant_with_own_role(&self, ns: &Namespace) {
        let own_role = format!("authentication: {{role: {ns}-app}}");
        self.provision(ns, "authenginemount/users", format!("path: {ns}"));
        self.provision(ns, "policy/app", format!("name: {ns}-app"));
        self.provision(
            ns,
            "kubernetesauthenginerole/app",
            format!("{{name: {ns}-app, path: kubernetes, policies: [{ns}-app]}}"),
        );
        self.provision(ns, "secretenginemount/kv", format!("{{path: {ns}, {own_role}}}"));
        self.provision(ns, "randomsecret/password", format!("{{path: {ns}/kv, {own_role}}}"));
    }

    /// The provisioned paths of this namespace that Vault still has.
    pub fn remaining(&self, ns: &Namespace) -> Vec<String> {
        let exists = |path: &&String| {
            let reply = self.root.call("GET", path, &Value::Null);
            // A missing mount is a 400.
            assert!(matches!(reply.code, 200 | 400 | 404), "{reply}");
            reply.is_ok()
        };
        self.provisioned.lock().iter().filter(|path| path.contains(&ns.name)).filter(exists).cloned().collect()
    }

    pub fn operator(&self, ns: &Namespace) -> Operator {
        self.slow_operator(ns, Duration::ZERO)
    }

    /// An operator that logs in only this long after it first sees a deletion.
    pub fn slow_operator(&self, ns: &Namespace, delay: Duration) -> Operator {
        let anonymous = Client { token: String::new(), ..self.root.clone() };
        let mut began = None;
        ns.operator_for(KINDS, "controller-", move |api, object| {
            if began.get_or_insert_with(Instant::now).elapsed() < delay {
                return Err("still working".into());
            }
            anonymous.login(api, object)?.call("DELETE", &counterpart(object).0, &Value::Null).check()
        })
    }
}

fn role(namespace: &str, policies: &Value) -> Value {
    json!({"bound_service_account_names": ["*"], "bound_service_account_namespaces": [namespace], "token_policies": policies})
}

/// The path and the content in Vault that an object stands for.
fn counterpart(object: &Value) -> (String, Value) {
    let spec = &object["spec"];
    let (path, name) = (spec.text("/path"), spec["name"].as_str().unwrap_or(object.name()));
    match object.text("/kind") {
        "RandomSecret" => (format!("{path}/{name}"), json!({"password": "example"})),
        "SecretEngineMount" => (format!("sys/mounts/{path}/{name}"), json!({"type": "kv"})),
        "AuthEngineMount" => (format!("sys/auth/{path}/{name}"), json!({"type": "userpass"})),
        "Policy" => (format!("sys/policies/acl/{name}"), json!({"policy": ALLOW_ALL})),
        "KubernetesAuthEngineRole" => {
            (format!("auth/{path}/role/{name}"), role(object.text("/metadata/namespace"), &spec["policies"]))
        }
        other => panic!("the stand-in does not manage {other}"),
    }
}
