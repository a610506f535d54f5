//! Direct calls to the API server, which cost far less than kubectl.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    discovery::{self, Kind},
    http::{Http, RUNTIME, Reply},
    object::{Manifest, Object},
    sandbox::scratch_file,
    wait::{eventually, eventually_within, secs},
};

pub(crate) const JSON: &str = "application/json";

struct Endpoint {
    url: String,
    ca: String,
    http: Http,
    admin_token: String,
    kinds: Mutex<Vec<Kind>>,
}

/// A cluster as one identity sees it, with a default namespace. Cheap to clone.
///
/// A `target` is `KIND/NAME`, or `KIND/NAME/SUBRESOURCE`.
#[derive(Clone)]
pub struct Api {
    endpoint: Arc<Endpoint>,
    token: String,
    user: Option<(String, Vec<String>)>,
    pub(crate) scope: String,
}

impl Api {
    pub(crate) fn new(url: String, ca: String, token: String) -> Self {
        let http = Http::tls(&ca, "localhost", None);
        let endpoint = Endpoint { url, ca, http, admin_token: token.clone(), kinds: Mutex::default() };
        Self { endpoint: Arc::new(endpoint), token, user: None, scope: "default".into() }
    }

    pub fn url(&self) -> &str {
        &self.endpoint.url
    }

    /// The API server's CA, in PEM.
    pub fn ca(&self) -> &str {
        &self.endpoint.ca
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The same identity in another namespace. "" lists across all of them.
    pub fn within(&self, namespace: &str) -> Self {
        Self { scope: namespace.into(), ..self.clone() }
    }

    /// A user with no rights until `grant` gives some.
    pub fn as_user(&self, name: &str) -> Self {
        self.as_member(name, &[])
    }

    pub fn as_member(&self, name: &str, groups: &[&str]) -> Self {
        let user = Some((name.into(), groups.iter().map(ToString::to_string).collect()));
        Self { user, ..self.with_token(&self.endpoint.admin_token) }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), user: None, ..self.clone() }
    }

    /// Writes a kubeconfig for this identity and namespace, and returns its path.
    pub fn kubeconfig(&self) -> String {
        let mut user = json!({"token": self.token});
        if let Some((name, groups)) = &self.user {
            user["as"] = json!(name);
            user["as-groups"] = json!(groups);
        }
        let cluster = json!({"server": self.url(), "certificate-authority-data": BASE64_STANDARD.encode(self.ca())});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": self.scope}}],
        });
        scratch_file("kubeconfig", config.to_string())
    }

    /// Any request. A null body is not sent, and a PATCH is a merge patch.
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Reply {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { JSON };
        self.send(method, path, ("content-type", content_type), body)
    }

    fn send(&self, method: &str, path: &str, header: (&str, &str), body: &Value) -> Reply {
        RUNTIME.block_on(self.call(method, path, header, body))
    }

    pub(crate) fn call(
        &self,
        method: &str,
        path: &str,
        header: (&str, &str),
        body: &Value,
    ) -> impl Future<Output = Reply> + use<> {
        let bearer = format!("Bearer {}", self.token);
        let mut headers = vec![header, ("authorization", &bearer), ("user-agent", "e2e")];
        if let Some((name, groups)) = &self.user {
            headers.push(("impersonate-user", name));
            headers.extend(groups.iter().map(|group| ("impersonate-group", group.as_str())));
        }
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        self.endpoint.http.call(method, &format!("{}{path}", self.url()), &headers, body)
    }

    /// Waits a little for a kind that is not known yet, since its CRD may be new.
    #[track_caller]
    fn discover(&self, what: &str, wanted: impl Fn(&Kind) -> bool) -> Kind {
        let known = || self.endpoint.kinds.lock().iter().find(|kind| wanted(kind)).cloned();
        eventually_within(secs(20), &format!("the kind {what} is served"), || {
            known().or_else(|| {
                let admin = self.with_token(&self.endpoint.admin_token);
                let fetch = |root| admin.send("GET", root, ("accept", discovery::ACCEPT), &Value::Null);
                let mut kinds = ["/api", "/apis"].map(|root| Kind::all(&fetch(root).json())).concat();
                {
                    // Another test may still be asking whether the objects of a deleted CRD are gone.
                    let mut earlier = self.endpoint.kinds.lock();
                    earlier.retain(|old| {
                        kinds.iter().all(|new| (&new.plural, &new.api_version) != (&old.plural, &old.api_version))
                    });
                    kinds.append(&mut earlier);
                    *earlier = kinds;
                }
                known()
            })
        })
    }

    #[track_caller]
    pub(crate) fn kind(&self, spelling: &str) -> Kind {
        self.discover(spelling, |kind| kind.answers_to(spelling))
    }

    /// The URL path of a target, or of a bare kind's collection.
    #[track_caller]
    pub fn path(&self, target: &str) -> String {
        let (kind, rest) = target.split_at(target.find('/').unwrap_or(target.len()));
        self.kind(kind).path(&self.scope) + rest
    }

    #[track_caller]
    fn collection_of(&self, object: &Value) -> String {
        let kind = self.discover(object.text("/kind"), |kind| {
            object["kind"] == kind.name && object["apiVersion"] == kind.api_version
        });
        kind.path(object["metadata"]["namespace"].as_str().unwrap_or(&self.scope))
    }

    pub fn try_create(&self, manifest: impl Manifest) -> Reply {
        let object = manifest.document();
        self.request("POST", &self.collection_of(&object), &object)
    }

    /// A CREATE that passes admission but is not stored.
    pub fn dry_create(&self, manifest: impl Manifest) -> Reply {
        let object = manifest.document();
        self.request("POST", &format!("{}?dryRun=All", self.collection_of(&object)), &object)
    }

    /// Creates each document, and returns the last as stored.
    #[track_caller]
    pub fn create(&self, manifest: impl Manifest) -> Value {
        let mut stored = Value::Null;
        for object in manifest.documents() {
            stored = self.try_create(object).ok();
        }
        stored
    }

    /// A forced server-side apply by this field manager.
    pub fn try_apply_as(&self, manager: &str, manifest: impl Manifest) -> Reply {
        let object = manifest.document();
        let path = format!("{}/{}?fieldManager={manager}&force=true", self.collection_of(&object), object.name());
        self.send("PATCH", &path, ("content-type", "application/apply-patch+yaml"), &object)
    }

    pub fn try_apply(&self, manifest: impl Manifest) -> Reply {
        self.try_apply_as("e2e", manifest)
    }

    /// Applies each document, and returns the last as stored.
    #[track_caller]
    pub fn apply(&self, manifest: impl Manifest) -> Value {
        let mut stored = Value::Null;
        for object in manifest.documents() {
            stored = self.try_apply(object).ok();
        }
        stored
    }

    /// A PUT of the whole object.
    pub fn try_replace(&self, manifest: impl Manifest) -> Reply {
        let object = manifest.document();
        self.request("PUT", &format!("{}/{}", self.collection_of(&object), object.name()), &object)
    }

    pub fn try_get(&self, target: &str) -> Reply {
        self.request("GET", &self.path(target), &Value::Null)
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Value {
        self.try_get(target).ok()
    }

    #[track_caller]
    pub fn find(&self, target: &str) -> Option<Value> {
        let reply = self.try_get(target);
        if reply.code == 404 { None } else { Some(reply.ok()) }
    }

    #[track_caller]
    pub fn exists(&self, target: &str) -> bool {
        self.find(target).is_some()
    }

    /// The objects of a kind that match a label selector.
    pub fn try_select(&self, kind: &str, selector: &str) -> Result<Vec<Value>, String> {
        let kind = self.kind(kind);
        let selector: String = form_urlencoded::byte_serialize(selector.as_bytes()).collect();
        let path = format!("{}?labelSelector={selector}", kind.path(&self.scope));
        let mut objects = self.request("GET", &path, &Value::Null).result()?.items("/items").to_vec();
        // The items of a built-in list do not state their type.
        for object in &mut objects {
            object["apiVersion"] = json!(kind.api_version);
            object["kind"] = json!(kind.name);
        }
        Ok(objects)
    }

    #[track_caller]
    pub fn select(&self, kind: &str, selector: &str) -> Vec<Value> {
        self.try_select(kind, selector).unwrap()
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.select(kind, "")
    }

    /// The names of all objects of a kind, sorted.
    #[track_caller]
    pub fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind).iter().map(|object| object.name().to_owned()).collect()
    }

    /// A JSON merge patch. For a status, the target is `widget/a/status`.
    pub fn try_patch(&self, target: &str, patch: impl Manifest) -> Reply {
        self.request("PATCH", &self.path(target), &patch.document())
    }

    #[track_caller]
    pub fn patch(&self, target: &str, patch: impl Manifest) -> Value {
        self.try_patch(target, patch).ok()
    }

    /// One DELETE with these `DeleteOptions`: `"dryRun: [All]"`, `"propagationPolicy: Orphan"`.
    pub fn try_delete_with(&self, target: &str, options: impl Manifest) -> Reply {
        self.request("DELETE", &self.path(target), &options.document())
    }

    /// One DELETE, with no retry and no wait.
    pub fn try_delete(&self, target: &str) -> Reply {
        self.try_delete_with(target, json!({"propagationPolicy": "Background"}))
    }

    #[track_caller]
    pub fn delete(&self, target: &str) {
        self.try_delete(target).ok();
    }

    /// Waits until the object exists and satisfies the condition, and returns it.
    #[track_caller]
    pub fn wait_for(&self, target: &str, condition: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{target} is as expected"), || {
            let object = self.try_get(target).result()?;
            if condition(&object) { Ok(object) } else { Err(object.to_string()) }
        })
    }

    #[track_caller]
    pub fn wait_gone(&self, target: &str) {
        eventually(&format!("{target} is gone"), || {
            let reply = self.try_get(target);
            if reply.code == 404 { Ok(()) } else { Err(reply) }
        });
    }
}
