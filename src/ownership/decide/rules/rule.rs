//! An OwnershipRule, checked and compiled.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Matcher, warnings};
use crate::api::rule::{Exempt, OwnershipRuleSpec};
use crate::api::{FailurePolicy, FieldErrors, Meta, Mode, parse_spec, spec_of};
use crate::ownership::decide::owners::{Compiler, Owner};
use crate::util::field_path::each_field;
use crate::util::text;

const MAX_OWNERS: usize = 16;
const MAX_EXEMPT: usize = 64;
const DEFAULT_OWNER_GONE_FOR: Duration = Duration::from_mins(1);
const DEFAULT_MAX_PER_HOUR: u32 = 1000;

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Arc<str>,
    /// With `generation`, identifies the version of the OwnershipRule that was compiled.
    pub uid: String,
    pub generation: i64,
    /// A digest of the UID, `match` and `owners`: of what is watched for the rule.
    pub digest: String,
    pub matcher: Matcher,
    pub owners: Vec<Owner>,
    pub mode: Mode,
    pub exempt: Exempt,
    pub failure_policy: FailurePolicy,
    pub owner_gone_for: Duration,
    pub never_owned_for: Option<Duration>,
    pub max_per_hour: u32,
    pub save_for: Option<Duration>,
    /// What is allowed, but dangerous or without effect.
    pub warnings: Vec<String>,
}

impl Rule {
    pub fn compile(object: &Value) -> Result<Self, FieldErrors> {
        let spec: OwnershipRuleSpec = parse_spec(object)?;
        let mut problems = FieldErrors::default();
        // The API server drops such a key, so only `check` can catch a template that left it empty.
        each_field(spec_of(object).get("match").unwrap_or_default(), &mut |key, value| {
            let reason = format!("{} has no value, so the rule would match more than it says", text::quoted(key));
            problems.require(!value.is_null(), "spec.match", &reason);
        });
        let (matcher, captures) = Matcher::compile(&spec.r#match, &mut problems);
        problems.at_most(spec.owners.len(), MAX_OWNERS, "spec.owners");
        let mut owners = Vec::new();
        for (index, owner) in spec.owners.iter().enumerate().take(MAX_OWNERS) {
            let field = format!("spec.owners[{index}]");
            let mut compiler = Compiler { field, captures: &captures, kinds: &matcher.kinds, problems: &mut problems };
            owners.extend(compiler.compile(owner));
        }
        check_mode(&spec, &mut problems);

        let collect = spec.collect.unwrap_or_default();
        let meta = Meta::of(object).unwrap_or_default();
        let save_for = problems.duration("spec.collect.saveFor", collect.save_for.as_deref());
        let reason = "a copy must last for a second or more; leave the field out to save none";
        problems.require(save_for.is_none_or(|period| period.as_secs() > 0), "spec.collect.saveFor", reason);
        let mut period = |field: &str, given: &Option<String>| {
            let period = problems.duration(field, given.as_deref())?;
            let reason = "a period of zero leaves no time for an owner that comes late; write 1m or more";
            problems.require(!period.is_zero(), field, reason).then_some(period)
        };
        let rule = Self {
            name: Meta::name_of(object).into(),
            uid: meta.uid.clone(),
            generation: meta.generation,
            digest: text::digest(&json!([meta.uid, spec.r#match, spec.owners]).to_string()),
            warnings: warnings::of(&matcher, &owners, &collect),
            matcher,
            owners,
            mode: spec.mode,
            exempt: spec.exempt.unwrap_or_default(),
            failure_policy: spec.failure_policy,
            owner_gone_for: period("spec.collect.ownerGoneFor", &collect.owner_gone_for)
                .unwrap_or(DEFAULT_OWNER_GONE_FOR),
            never_owned_for: period("spec.collect.neverOwnedFor", &collect.never_owned_for),
            max_per_hour: collect.max_per_hour.unwrap_or(DEFAULT_MAX_PER_HOUR),
            save_for,
        };
        problems.or(rule)
    }

    /// Whether it links and collects.
    pub fn acts(&self) -> bool {
        self.mode != Mode::Report && !self.owners.is_empty()
    }

    /// Whether a Pod that creates an object can give it an owner of this kind.
    pub fn has_requester(&self, kind: &str) -> bool {
        self.requester_index(kind).is_some()
    }

    pub fn requester_index(&self, kind: &str) -> Option<usize> {
        self.owners.iter().position(|owner| matches!(owner, Owner::Requester { kind: wanted } if wanted == kind))
    }

    pub fn enforces(&self) -> bool {
        matches!(self.mode, Mode::Warn | Mode::Deny)
    }

    pub fn fails_closed(&self) -> bool {
        self.mode == Mode::Deny && self.failure_policy == FailurePolicy::Fail
    }
}

fn check_mode(spec: &OwnershipRuleSpec, problems: &mut FieldErrors) {
    if spec.owners.is_empty() {
        let reason = "a rule with no owners only enforces: add one, or set mode to Warn or Deny";
        problems.require(spec.mode != Mode::Adopt, "spec.owners", reason);
        problems.require(spec.collect.is_none(), "spec.collect", "a rule with no owners never collects");
    }
    let is_external = spec.owners.iter().any(|owner| owner.external.is_some());
    let reason = "an external owner is never asked during admission, so Fail would refuse every object";
    problems.require(!(is_external && spec.failure_policy == FailurePolicy::Fail), "spec.failurePolicy", reason);
    if let Some(exempt) = &spec.exempt {
        for (field, names) in [("spec.exempt.users", &exempt.users), ("spec.exempt.groups", &exempt.groups)] {
            problems.at_most(names.len(), MAX_EXEMPT, field);
            let are_names =
                names.iter().all(|name| (1..=253).contains(&name.len()) && !name.contains(char::is_control));
            problems.require(are_names, field, "each name must be one line of 1 to 253 bytes");
        }
    }
}
