//! The API server's own account of which namespace deletions it let pass without Orderly's answer.

use std::{collections::HashSet, fs};

use crate::support::*;

const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Request, verbs: [delete], resources: [{group: '', resources: [namespaces]}]}]";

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
        let is_failed_open = |event: &Value| {
            let mut annotations = event["annotations"].as_object().into_iter().flatten();
            event["responseStatus"]["code"] == 200
                && event.items("/requestObject/dryRun").is_empty()
                && annotations.any(|(key, value)| key.starts_with("failed-open.") && value == "teardown.orderly.dev")
        };
        let log = fs::read_to_string(&self.log).unwrap();
        // A kill can leave half a line.
        let events = log.lines().filter_map(|line| serde_json::from_str(line).ok());
        events.filter(is_failed_open).map(|event| event.text("/objectRef/name").to_owned()).collect()
    }
}
