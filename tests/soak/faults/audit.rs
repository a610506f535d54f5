//! The API server's own account of which deletions it let pass without Orderly's answer.

use std::{collections::HashSet, fs};

use crate::support::*;

const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Request, verbs: [delete], resources: [{group: '', resources: [namespaces]}]}
  - {level: Metadata, verbs: [delete]}";

pub struct Audit {
    policy: String,
    log: String,
}

impl Audit {
    pub fn new() -> Self {
        Self { policy: scratch_file("policy.yaml", POLICY), log: scratch_file("audit.log", "") }
    }

    pub fn flags(&self) -> String {
        format!("'--audit-policy-file={}' '--audit-log-path={}'", self.policy, self.log)
    }

    /// The namespaces that were deleted by a request whose call to Orderly failed.
    pub fn failed_open(&self) -> HashSet<String> {
        self.passed(&["start", "teardown"], "/objectRef/name")
    }

    /// The namespaces in which a hold's call failed.
    pub fn unheld(&self) -> HashSet<String> {
        self.passed(&["needs", "wave", "hold"], "/objectRef/namespace")
    }

    /// The namespaces in which Helm deleted a member with no answer from Orderly.
    pub fn undrained(&self) -> HashSet<String> {
        self.passed(&["release"], "/objectRef/namespace")
    }

    fn passed(&self, entries: &[&str], field: &str) -> HashSet<String> {
        let is_entry = |value: &Value| entries.iter().any(|entry| *value == format!("{entry}.orderly.dev"));
        let is_failed_open = |event: &Value| {
            let mut annotations = event["annotations"].as_object().into_iter().flatten();
            event["responseStatus"]["code"] == 200
                && event.items("/requestObject/dryRun").is_empty()
                && annotations.any(|(key, value)| key.starts_with("failed-open.") && is_entry(value))
        };
        let log = fs::read_to_string(&self.log).unwrap();
        // A kill can leave half a line.
        let events = log.lines().filter_map(|line| serde_json::from_str(line).ok());
        events.filter(is_failed_open).map(|event| event.text(field).to_owned()).collect()
    }
}
