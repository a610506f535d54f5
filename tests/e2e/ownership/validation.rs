//! A rule that can never work is refused, in the same words by the API server and by `orderly check`.

use super::kit::*;
use crate::support::*;

const OWNER_NAME: &str = "spec.owners[0].object.name";

/// What is merged into a sound rule, and the field and the reason that the refusal must give.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("owners: [{helmRelease: {name: $(relase)}}]", "spec.owners[0].helmRelease.name", "unknown capture"),
    ("match: {name: 'scan-(?P<job>.+'}", "spec.match.name", "unclosed group"),
    ("match: {name: 'a)|(b'}", "spec.match.name", "unopened group"),
    ("match: {labels: {app: '[z-a]'}}", "spec.match.labels[app]", "range"),
    ("match: {kinds: []}", "spec.match.kinds", "at least one"),
    ("match: {kinds: [{apiVersion: v1, kind: secrets}]}", "spec.match.kinds[0].kind", "is not a kind"),
    ("owners: [{declared: {}, usedBy: {}}]", "spec.owners[0]", "exactly one"),
    ("owners: [{object: {apiVersion: v1, kind: Pod}}]", "spec.owners[0].object", "either name or labels"),
    ("owners: []", "spec.owners", "only enforces"),
    ("owners: [{object: {apiVersion: batch/v1, kind: Job, name: $1}}]", OWNER_NAME, "write $(job)"),
    (
        "{match: {name: '(?P<job>.+)-x'}, owners: [{object: {apiVersion: batch/v1, kind: Job, name: $job}}]}",
        OWNER_NAME,
        "write $(job)",
    ),
    ("owners: [{object: {apiVersion: batch/v1, kind: Job, name: '{job}'}}]", OWNER_NAME, "write $(job)"),
    ("owners: [{object: {apiVersion: batch/v1, kind: Job, name: 'scan-*'}}]", OWNER_NAME, "belong in spec.match"),
    ("owners: [{object: {apiVersion: batch/v1, kind: Job, name: 'scan-.+'}}]", OWNER_NAME, "belong in spec.match"),
    ("match: {kinds: [{apiVersion: v1, kind: Secrets}]}", "spec.match.kinds[0].kind", "write Secret"),
    ("match: {kinds: [{apiVersion: core/v1, kind: Secret}]}", "spec.match.kinds[0].apiVersion", "write v1"),
    ("collect: {neverOwnedFor: 0s}", "spec.collect.neverOwnedFor", "zero"),
    (
        "{match: {kinds: [{apiVersion: v1, kind: Service}]}, owners: [{usedBy: {}}]}",
        "spec.owners[0].usedBy",
        "cannot know",
    ),
    ("collect: {ownerGoneFor: 1w}", "spec.collect.ownerGoneFor", "1w"),
    (
        "owners: [{external: {url: 'https://$(label:host)/a', canaryUrl: 'https://example.invalid/'}}]",
        "spec.owners[0].external.url",
        "the host must be literal",
    ),
];

#[test]
fn the_refusal_names_the_field_and_the_reason() {
    let ns = shared().namespace("mistakes");
    for (mistake, field, reason) in MISTAKES {
        let rule = ns.confine(secrets(&[WIDGET], mistake));
        let reply = ns.try_create(&rule);
        let message = reply.message();
        assert!((400..500).contains(&reply.code) && message.contains(reason), "{reply}");
        let problem = &message[message.find(&format!("{field}: ")).unwrap_or_else(|| panic!("{field} in {reply}"))..];

        let file = scratch_file("rule.yaml", rule.to_string());
        orderly("check").arg(file).fails(1, problem.split("; spec.").next().unwrap());
    }
}

#[test]
fn an_edit_is_checked_too() {
    let ns = shared().namespace("edit");
    let rule = format!("ownershiprule/{}", ns.rule(secrets(&[WIDGET], "{}")));
    let reply = ns.try_patch(&rule, "spec: {match: {name: '('}}");
    assert!(!reply.is_ok() && reply.message().contains("spec.match.name"), "{reply}");
}

/// Dropping it would widen the rule to every Secret.
#[test]
fn a_misspelt_field_is_refused_whether_or_not_the_client_validates() {
    let ns = shared().namespace("misspelt");
    let rule = ns.confine(secrets(&[WIDGET], "match: {nmae: 'scan-.+'}"));
    let file = scratch_file("rule.yaml", rule.to_string());

    orderly("check").arg(&file).fails(1, "spec.match.nmae");
    ns.kubectl("apply -f").arg(&file).fails(1, "spec.match.nmae");
    let reply = ns.try_create(&rule);
    assert!(!reply.is_ok() && reply.message().contains("spec.match.nmae"), "{reply}");
}

#[test]
fn check_passes_every_preset_and_reports_every_bad_file() {
    let presets = orderly("check -o json").arg(repository("manifests/presets")).json();
    assert!(presets.items("/objects").iter().all(|object| object["warnings"] == json!([])), "{presets:#}");

    let file = |name: &str, mistake| scratch_file(name, named("r", &secrets(&[WIDGET], mistake)).to_string());
    let files = [file("one.yaml", "mode: Block"), file("sound.yaml", "{}"), file("two.yaml", "match: {name: '('}")];
    let output = orderly("check").args(files).fails(1, "spec.mode");
    assert!(["one.yaml", "two.yaml", "spec.match.name"].iter().all(|words| output.says(words)), "{output}");
}

#[test]
fn kubectl_get_shows_the_mode_readiness_and_counts() {
    let ns = shared().namespace("columns");
    let rule = ns.rule(secrets(&[WIDGET], "mode: Warn"));
    for target in ["widget/a", "secret/a", "secret/b", "secret/c"] {
        ns.make(target);
    }
    ns.wait_counts(&rule, "{owned: 1, ownerless: 2}");

    let table = ns.kubectl(format!("get ownershiprules {rule}")).ok();
    let rows: Vec<_> = table.lines().map(str::split_whitespace).collect();
    let cells: Vec<_> = rows[0].clone().zip(rows[1].clone()).collect();
    for cell in [("MODE", "Warn"), ("READY", "True"), ("OWNED", "1"), ("OWNERLESS", "2"), ("COLLECTED", "0")] {
        assert!(cells.contains(&cell), "{cell:?} in\n{table}");
    }
}

#[test]
fn kubectl_explain_describes_every_field() {
    fn undescribed(path: &str, schema: &Value) -> Vec<String> {
        let fields = schema["properties"].as_object().or(schema["items"]["properties"].as_object());
        let check = |(name, field): (&String, &Value)| {
            let path = format!("{path}.{name}");
            undescribed(&path, field).into_iter().chain(field.text("/description").is_empty().then_some(path))
        };
        fields.into_iter().flatten().flat_map(check).collect()
    }
    let crd = shared().get("crd/ownershiprules.orderly.dev");
    for part in ["spec", "status"] {
        assert_eq!(
            undescribed(part, &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part]),
            NONE
        );
    }

    eventually("kubectl explains it", || {
        shared().kubectl("explain ownershiprule.spec.collect.neverOwnedFor").output().says("never deleted")
    });
}

#[test]
fn a_dangerous_rule_gets_the_same_warning_from_check_and_on_apply() {
    let ns = shared().namespace("warned");
    for (more, field) in [
        ("{}", "spec.match"),
        ("{match: {name: a}, collect: {ownerGoneFor: 1h}}", "spec.collect.ownerGoneFor"),
        ("{match: {name: a}, collect: {maxPerHour: 5}}", "spec.collect.maxPerHour"),
    ] {
        let rule = ns.confine(secrets(&[WIDGET], more));
        let checked = orderly("check -o json -").stdin(rule.to_string()).json();
        let [warning] = checked.items("/objects/0/warnings") else { panic!("{checked:#}") };
        assert!(warning.text("").starts_with(field), "{warning}");
        assert_eq!(ns.dry_create(&rule).warnings(), [format!("OwnershipRule {}: {}", rule.name(), warning.text(""))]);
    }
}

#[test]
fn the_status_shows_a_rule_that_matches_nothing_or_can_name_no_owner() {
    let ns = shared().namespace("typo");
    ns.make_with("secret/a", "metadata: {labels: {app: web}}");
    let owner = |label: &str| WIDGET.replace("$(name)", &format!("'$(label:{label})'"));
    for (matching, naming, matched, words) in [("aap", "app", 0, "matches nothing"), ("app", "aap", 1, "for none of")] {
        let rule = ns.rule(secrets(&[&owner(naming)], &format!("match: {{labels: {{{matching}: .+}}}}")));
        ns.wait_for(&format!("ownershiprule/{rule}"), |rule| {
            rule["status"]["matched"] == matched && rule.condition("Ready").text("/message").contains(words)
        });
    }
}
