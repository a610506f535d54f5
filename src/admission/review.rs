//! An AdmissionReview's request and response. kube's own types parse the whole object, a Secret's data included.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use data_encoding::BASE64;
use jiff::Timestamp;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{GroupKind, Labels, PartialObjectMetadata, Propagation, User};
use crate::util::text;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

/// The API server cuts longer warnings short, and drops any with a control character.
const MAX_WARNING_BYTES: usize = 500;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<O> {
    api_version: String,
    kind: String,
    request: Request<O>,
}

/// `O` is the type that `object` and `old_object` are parsed as; by default, only their metadata.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<O = PartialObjectMetadata> {
    pub uid: String,
    #[serde(default)]
    pub kind: GroupKind,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    pub operation: String,
    #[serde(default)]
    pub user_info: User,
    pub object: Option<O>,
    pub old_object: Option<O>,
    #[serde(default)]
    pub dry_run: bool,
    pub options: Option<Options>,
}

/// What Orderly reads of `DeleteOptions` and `CreateOptions`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Options {
    preconditions: Option<Preconditions>,
    propagation_policy: Option<Propagation>,
    /// The older spelling of `Orphan`.
    orphan_dependents: Option<bool>,
    field_manager: String,
}

impl Options {
    fn propagation(&self) -> Option<Propagation> {
        let older = |orphans: bool| if orphans { Propagation::Orphan } else { Propagation::Background };
        self.propagation_policy.or(self.orphan_dependents.map(older))
    }
}

impl<O> Request<O> {
    /// The object, if this is a DELETE and no dry run.
    pub fn deleted(&self) -> Option<&O> {
        self.old_object.as_ref().filter(|_| self.operation == "DELETE" && !self.dry_run)
    }

    /// The object before and after, if this is an UPDATE and no dry run.
    pub fn updated(&self) -> Option<(&O, &O)> {
        self.old_object.as_ref().zip(self.object.as_ref()).filter(|_| !self.dry_run)
    }

    pub fn propagation(&self) -> Option<Propagation> {
        self.options.as_ref()?.propagation()
    }

    pub fn field_manager(&self) -> &str {
        self.options.as_ref().map_or("", |options| &options.field_manager)
    }

    /// For a DELETE. The API server stops at the first refusal, so one would also keep all the objects that follow.
    pub fn is_of_collection(&self) -> bool {
        self.name.is_empty()
    }

    /// Whether it is a DELETE that must fail if the object is written first.
    pub fn has_version_precondition(&self) -> bool {
        self.options.iter().flat_map(|options| &options.preconditions).any(|given| given.resource_version.is_some())
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Preconditions {
    resource_version: Option<String>,
}

pub struct Review<O = PartialObjectMetadata> {
    pub request: Request<O>,
    pub caller: IpAddr,
    pub arrived: Timestamp,
    /// The handler is cut off at this moment.
    pub deadline: Instant,
}

impl<O> Review<O> {
    /// The deadline for API calls, early enough to leave time to respond with what is known.
    pub fn lookup_deadline(&self, time_to_answer: Duration) -> Instant {
        self.deadline.checked_sub(time_to_answer).unwrap_or_else(Instant::now)
    }
}

/// The error never quotes the body, which may hold a Secret.
pub fn parse<O: DeserializeOwned>(body: &[u8]) -> Result<Request<O>, String> {
    let envelope: Envelope<O> = serde_json::from_slice(body).map_err(|error| {
        let message = error.to_string();
        let cause = if error.is_data() && !message.starts_with("missing field") {
            "a field has the wrong type"
        } else {
            message.split(" at line").next().unwrap_or_default()
        };
        format!("not a valid {KIND}: {cause} at line {} column {}", error.line(), error.column())
    })?;
    if envelope.api_version != API_VERSION || envelope.kind != KIND {
        return Err(format!("expected an {KIND} of {API_VERSION}"));
    }
    if envelope.request.uid.is_empty() || envelope.request.uid.len() > 128 {
        return Err(format!("not a valid {KIND}: request.uid must be 1 to 128 bytes long"));
    }
    Ok(envelope.request)
}

#[derive(Debug, Default)]
pub struct AdmissionResponse {
    refusal: Option<Refusal>,
    patch: Patch,
    warnings: Vec<String>,
}

#[derive(Debug)]
struct Refusal {
    code: u16,
    message: String,
    retry_seconds: Option<u32>,
    causes: Vec<Value>,
}

impl AdmissionResponse {
    pub fn allow() -> Self {
        Self::default()
    }

    pub fn patch(patch: Patch) -> Self {
        Self { patch, ..Self::default() }
    }

    /// Sets one key of the object's `labels` or `annotations`, which are `present` so far.
    pub fn set(field: &str, present: &Labels, key: &str, value: &str) -> Self {
        let (path, value) = if present.is_empty() {
            (PointerBuf::from_tokens(["metadata", field]), json!({key: value}))
        } else {
            (PointerBuf::from_tokens(["metadata", field, key]), json!(value))
        };
        Self::patch(Patch(vec![PatchOperation::Add(AddOperation { path, value })]))
    }

    pub fn deny(code: u16, message: impl Into<String>) -> Self {
        Refusal { code, message: message.into(), retry_seconds: None, causes: Vec::new() }.into()
    }

    /// As Kubernetes refuses new content in a Terminating namespace. Operators know the cause, and stop trying.
    pub fn namespace_terminating(namespace: &str, message: String) -> Self {
        let cause = json!({"reason": "NamespaceTerminating", "message": format!("namespace {namespace} is being terminated"), "field": "metadata.namespace"});
        Refusal { code: 403, message, retry_seconds: None, causes: vec![cause] }.into()
    }

    /// client-go, and so kubectl, tries such a request again by itself.
    pub fn retry(seconds: u32, message: impl Into<String>) -> Self {
        Refusal { code: 429, message: message.into(), retry_seconds: Some(seconds), causes: Vec::new() }.into()
    }

    pub fn warning(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.warnings.extend(warnings.into_iter().map(|warning| text::excerpt(&warning, MAX_WARNING_BYTES)));
        self
    }

    /// A label for metrics.
    pub fn outcome(&self) -> &'static str {
        match &self.refusal {
            Some(Refusal { retry_seconds: Some(_), .. }) => "retry",
            Some(_) => "denied",
            None if self.patch.0.is_empty() => "allowed",
            None => "patched",
        }
    }

    pub fn encode(&self, uid: &str) -> Vec<u8> {
        let patch = serde_json::to_vec(&self.patch).ok().filter(|_| !self.patch.0.is_empty());
        let response = Response {
            uid,
            allowed: self.refusal.is_none(),
            status: self.refusal.as_ref().map(Refusal::status),
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch: patch.map(|patch| BASE64.encode(&patch)),
            warnings: &self.warnings,
        };
        serde_json::to_vec(&Answered { api_version: API_VERSION, kind: KIND, response }).unwrap_or_default()
    }
}

impl From<Refusal> for AdmissionResponse {
    fn from(refusal: Refusal) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }
}

impl Refusal {
    fn status(&self) -> Value {
        let reason = match self.code {
            403 => "Forbidden",
            404 => "NotFound",
            409 => "Conflict",
            429 => "TooManyRequests",
            500.. => "InternalError",
            _ => "BadRequest",
        };
        let details = self.retry_seconds.map(|seconds| json!({"retryAfterSeconds": seconds}));
        let details = details.or_else(|| (!self.causes.is_empty()).then(|| json!({"causes": self.causes})));
        json!({"status": "Failure", "code": self.code, "reason": reason, "message": text::printable(&self.message), "details": details})
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answered<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    warnings: &'a [String],
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::util::fuzz::{config, damaged};

    const REVIEW: &str = r#"{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "u",
        "kind": {"group": "", "kind": "Secret"}, "userInfo": {"groups": ["a"], "extra": {"b": ["c"]}}, "dryRun": false,
        "object": {"data": {"key": "MARKER"}, "metadata": {"name": "s", "creationTimestamp": null, "labels": {"d": "MARKER"}}}}}"#;

    #[test]
    fn a_refusal_names_the_cause_but_quotes_nothing() {
        let deep = format!(r#"{{"request": {{"object": {}"#, "[".repeat(100_000));
        for (body, cause) in [
            (REVIEW.replace(r#"{"d": "MARKER"}"#, r#""MARKER""#), "a field has the wrong type"),
            (REVIEW.replace(r#""uid": "u","#, ""), "missing field `uid`"),
            (REVIEW.replace("/v1", "/v1beta1"), "of admission.k8s.io/v1"),
            (deep, "recursion limit"),
        ] {
            let body = body.as_bytes();
            let error = parse::<Value>(body).and(parse::<PartialObjectMetadata>(body).map(drop)).unwrap_err();
            assert!(error.contains(cause) && !error.contains("MARKER"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn a_damaged_review_is_answered_or_refused_without_its_data(body in damaged(REVIEW)) {
            match parse::<PartialObjectMetadata>(&body) {
                Ok(request) => {
                    let reply: Value = serde_json::from_slice(&AdmissionResponse::allow().encode(&request.uid)).unwrap();
                    prop_assert_eq!(&reply["response"]["uid"], &request.uid);
                }
                Err(why) => prop_assert!(!why.contains("MARKER"), "{}", why),
            }
        }
    }
}
