//! Checks an owner as a rule spells it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use data_encoding::BASE64;

use super::kind::{ObjectOwner, Owner};
use super::mistakes;
use super::query::ExternalService;
use super::template::Template;
use crate::api::rule as spec;
use crate::api::{FieldErrors, TypeRef, keys};
use crate::relations::helm;
use crate::relations::usage;
use crate::util::field_path::FieldPath;
use crate::util::{pem, text};

const DEFAULT_INTERVAL: Duration = Duration::from_mins(10);
const MAX_LABELS: usize = 16;
const MAX_FIELDS: usize = 16;

pub fn check_type(kind: &TypeRef, field: &str, problems: &mut FieldErrors) {
    let (group, version) =
        kind.api_version.split_once('/').map_or((None, kind.api_version.as_str()), |(g, v)| (Some(g), v));
    let is_version = version.starts_with('v') && text::is_namespace_name(version);
    let reason = format!("{} is not an API version such as v1 or batch/v1", text::quoted(&kind.api_version));
    problems.require(group.is_none_or(text::is_domain) && is_version, &format!("{field}.apiVersion"), &reason);
    match mistakes::misspelt_type(kind) {
        Some((part, reason)) => problems.add(&format!("{field}.{part}"), reason),
        None => problems.kind(&format!("{field}.kind"), &kind.kind),
    }
}

/// Turns one entry of `spec.owners` into an `Owner`.
pub struct Compiler<'a> {
    pub field: String,
    pub captures: &'a BTreeSet<String>,
    pub kinds: &'a [TypeRef],
    pub problems: &'a mut FieldErrors,
}

impl Compiler<'_> {
    pub fn compile(&mut self, owner: &spec::Owner) -> Option<Owner> {
        let spec::Owner { object, declared, requester, helm_release, used_by, external } = owner;
        let variants = [
            object.as_ref().map(|object| self.object(object)),
            declared.as_ref().map(|_| Some(Owner::Declared)),
            requester.as_ref().map(|requester| Some(self.requester(requester))),
            helm_release.as_ref().map(|release| self.helm_release(release)),
            used_by.as_ref().map(|_| Some(self.used_by())),
            external.as_ref().map(|external| self.external(external)),
        ];
        let mut given: Vec<Option<Owner>> = variants.into_iter().flatten().collect();
        let reason = "give exactly one of object, declared: {}, requester, helmRelease, usedBy: {} and external";
        self.problems.require(given.len() == 1, &self.field, reason);
        given.pop()?
    }

    fn object(&mut self, object: &spec::ObjectOwner) -> Option<Owner> {
        let kind = TypeRef::new(&object.api_version, &object.kind);
        check_type(&kind, &self.at("object"), self.problems);
        self.require(object.name.is_some() == object.labels.is_empty(), "object", "give either name or labels");
        let namespace = self.namespace("object.namespace", object.namespace.as_deref());
        let fields = self.fields(object, &kind);
        let group_kind = kind.group_kind();
        let common = ObjectOwner { kind, namespace, fields, is_optional: object.optional };
        if let Some(name) = &object.name {
            let is_valid = |name: &str| mistakes::can_be_name(&group_kind, name);
            let name = self.template("object.name", name, is_valid, "an object's name")?;
            return Some(Owner::Named { object: common, name, track: object.track });
        }
        self.problems.at_most(object.labels.len(), MAX_LABELS, &self.at("object.labels"));
        let mut labels = Vec::new();
        for (key, value) in object.labels.iter().take(MAX_LABELS) {
            self.problems.key(&self.at("object.labels"), key);
            let value =
                self.template(&format!("object.labels[{key}]"), value, text::is_label_value, "a label value")?;
            labels.push((key.clone(), value));
        }
        Some(Owner::Labelled { object: common, labels })
    }

    fn fields(&mut self, object: &spec::ObjectOwner, kind: &TypeRef) -> Vec<(String, FieldPath, Template)> {
        let reads_secret = !object.r#where.is_empty() && kind.group_kind().is("", "Secret");
        self.require(!reads_secret, "object.where", "the fields of a Secret are never read");
        self.problems.at_most(object.r#where.len(), MAX_FIELDS, &self.at("object.where"));
        let compile = |(field, value): (&String, &String)| {
            let path = self.problems.check(&self.at("object.where"), FieldPath::parse(field))?;
            Some((field.clone(), path, self.template(&format!("object.where[{field}]"), value, |_| true, "a value")?))
        };
        object.r#where.iter().take(MAX_FIELDS).filter_map(compile).collect()
    }

    fn requester(&mut self, requester: &spec::RequesterOwner) -> Owner {
        self.problems.kind(&self.at("requester.kind"), &requester.kind);
        if let Some((_, kind)) = mistakes::common_kind(&requester.kind).filter(|(_, kind)| *kind != requester.kind) {
            self.problems.add(&self.at("requester.kind"), format!("write {kind}"));
        }
        Owner::Requester { kind: requester.kind.clone() }
    }

    fn helm_release(&mut self, release: &spec::HelmReleaseOwner) -> Option<Owner> {
        let namespace = self.namespace("helmRelease.namespace", release.namespace.as_deref());
        let name = self.template("helmRelease.name", &release.name, helm::is_name, "a release name")?;
        Some(Owner::HelmRelease { namespace, name })
    }

    fn used_by(&mut self) -> Owner {
        for kind in self.kinds {
            let name = text::excerpt(&kind.kind, 80);
            let reason = if usage::can_be_named(&kind.group_kind()) {
                format!(
                    "a {name} has users that do not name it, so Orderly cannot know that it is unused; give it another owner"
                )
            } else {
                format!("no Pod, ServiceAccount or Ingress can name a {name}")
            };
            self.require(usage::has_known_users(&kind.group_kind()), "usedBy", &reason);
        }
        Owner::UsedBy
    }

    fn external(&mut self, external: &spec::ExternalOwner) -> Option<Owner> {
        let home = self.problems.check(&self.at("external.url"), origin(&external.url));
        let canary = self.problems.check(&self.at("external.canaryUrl"), origin(&external.canary_url));
        let is_same = home.zip(canary).is_none_or(|(home, canary)| home == canary);
        let reason = "must have the scheme, host and port of url, or it proves nothing about it";
        self.require(is_same, "external.canaryUrl", reason);
        let is_literal = !external.canary_url.contains("$(") && is_url(&external.canary_url);
        self.require(is_literal, "external.canaryUrl", "must be a literal URL");
        if let Some(token) = &external.token_secret_ref {
            let is_own = [keys::CERTIFICATE_SECRET, keys::PATH_SECRET].contains(&token.name.as_str());
            let reason = "must name a Secret other than Orderly's own";
            self.require(text::is_domain(&token.name) && !is_own, "external.tokenSecretRef.name", reason);
            self.require(!token.key.is_empty(), "external.tokenSecretRef.key", "is empty");
        }
        let roots = external.ca_bundle.as_deref().map(certificates);
        let roots =
            roots.and_then(|roots| self.problems.check(&self.at("external.caBundle"), roots)).unwrap_or_default();
        let interval = self.problems.duration(&self.at("external.interval"), external.interval.as_deref());
        let interval = interval.unwrap_or(DEFAULT_INTERVAL);
        self.require(interval >= Duration::from_secs(1), "external.interval", "must be at least 1s");
        let url = self.template("external.url", &external.url, is_url, "a URL")?;
        let (canary_url, token) = (external.canary_url.clone(), external.token_secret_ref.clone());
        Some(Owner::External { url, service: Arc::new(ExternalService { canary_url, token, roots, interval }) })
    }

    fn namespace(&mut self, field: &str, source: Option<&str>) -> Option<Template> {
        self.template(field, source?, text::is_namespace_name, "a namespace's name")
    }

    fn template(&mut self, field: &str, source: &str, is_valid: impl Fn(&str) -> bool, what: &str) -> Option<Template> {
        let template = self.problems.check(&self.at(field), Template::parse(source, self.captures))?;
        let sample = template.sample();
        if let Some(reason) = mistakes::foreign_variable(&template, self.captures, field == "external.url") {
            self.problems.add(&self.at(field), reason);
        } else if sample.contains("${") || sample.contains("{{") {
            self.problems.add(&self.at(field), "variables are written $(name)");
        } else if !is_valid(&sample) {
            let advice = mistakes::pattern_advice(&sample);
            self.problems.add(&self.at(field), format!("{} can never be {what}{advice}", text::quoted(source)));
        }
        Some(template)
    }

    fn require(&mut self, holds: bool, field: &str, reason: &str) {
        self.problems.require(holds, &self.at(field), reason);
    }

    fn at(&self, field: &str) -> String {
        format!("{}.{field}", self.field)
    }
}

fn is_url(url: &str) -> bool {
    url.parse::<http::Uri>().is_ok() && !url.contains(['#', '*'])
}

/// The scheme and authority. They must be literal, or a tenant could choose the host that receives the token.
fn origin(url: &str) -> Result<&str, String> {
    let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
    let rest = rest.ok_or("must start with https:// or http://")?;
    let authority = &rest[..rest.find(['/', '?']).unwrap_or(rest.len())];
    if authority.contains("$(") {
        Err("the host must be literal; templates may stand only in the path and the query".to_owned())
    } else if authority.is_empty() || authority.contains('@') {
        Err("needs a host, with no user name or password; use tokenSecretRef".to_owned())
    } else {
        Ok(&url[..url.len() - rest.len() + authority.len()])
    }
}

fn certificates(bundle: &str) -> Result<Vec<Vec<u8>>, String> {
    let decoded = BASE64.decode(bundle.split_whitespace().collect::<String>().as_bytes());
    pem::certificates(&decoded.unwrap_or_else(|_| bundle.into())).ok_or_else(|| "holds no PEM certificate".to_owned())
}
