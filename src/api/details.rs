//! The few facts that a drain keeps of an object's spec. Whole objects would not fit in memory.

use super::meta::Labels;

#[derive(Clone, Debug, Default)]
pub struct Details {
    /// Of a custom resource.
    pub mentions: Vec<Mention>,
    /// Of a Pod, or of the Pods that a workload makes.
    pub pods: Option<Box<Pods>>,
    /// Of a Service.
    pub selector: Labels,
    /// Its operator says that it is paused, or is waiting for a hook.
    pub waits_on_purpose: bool,
}

/// A field that holds the name of another object of the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention {
    pub field: Box<str>,
    pub name: Box<str>,
    /// Empty unless the reference gives one.
    pub kind: Box<str>,
    /// It has the form `…Ref: {name}`. Any other field may hold a name by coincidence.
    pub is_reference: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Pods {
    pub labels: Labels,
    pub service_account: String,
    pub claims: Vec<String>,
    /// How the names of a StatefulSet's own claims begin.
    pub claim_prefixes: Vec<String>,
    /// False if it has finished, or is scaled to zero.
    pub is_running: bool,
}

impl Pods {
    pub fn mount(&self, claim: &str) -> bool {
        self.claims.iter().any(|name| name == claim) || self.claim_prefixes.iter().any(|start| claim.starts_with(start))
    }
}
