//! From a kind, spelled as kubectl takes it, to its place in the API.

use serde_json::Value;

use crate::object::Object;

pub const ACCEPT: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone)]
pub struct Kind {
    pub api_version: String,
    pub name: String,
    pub plural: String,
    pub namespaced: bool,
    group: String,
    spellings: Vec<String>,
}

impl Kind {
    /// The kinds of an aggregated discovery document, preferred versions first.
    pub fn all(discovery: &Value) -> Vec<Self> {
        let mut kinds = Vec::new();
        for group in discovery.items("/items") {
            for version in group.items("/versions") {
                let resources = version.items("/resources").iter();
                kinds.extend(resources.map(|resource| Self::new(group.name(), version.text("/version"), resource)));
            }
        }
        kinds
    }

    fn new(group: &str, version: &str, resource: &Value) -> Self {
        let (name, plural) = (resource.text("/responseKind/kind"), resource.text("/resource"));
        let short = resource.items("/shortNames").iter().filter_map(Value::as_str);
        Self {
            api_version: format!("{group}/{version}").trim_start_matches('/').to_owned(),
            name: name.to_owned(),
            plural: plural.to_owned(),
            namespaced: resource["scope"] == "Namespaced",
            group: group.to_owned(),
            spellings: short.chain([name, plural]).map(str::to_lowercase).collect(),
        }
    }

    /// Whether `secret`, `Secrets`, `cm` or `job.batch` means this kind.
    pub fn answers_to(&self, spelling: &str) -> bool {
        let (name, group) = spelling.split_once('.').unwrap_or((spelling, &self.group));
        group == self.group && self.spellings.contains(&name.to_lowercase())
    }

    /// The path of its collection in a namespace, or in all of them for "".
    pub fn path(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let Self { api_version, plural, .. } = self;
        if self.namespaced && !namespace.is_empty() {
            format!("/{root}/{api_version}/namespaces/{namespace}/{plural}")
        } else {
            format!("/{root}/{api_version}/{plural}")
        }
    }
}
