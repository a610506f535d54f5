//! `orderly suggest`.

use std::collections::BTreeSet;

use anyhow::ensure;
use serde_json::json;

use super::leaks::{self, Basis, Family, Survey, presets, suggestion};
use super::survey;
use crate::commands::common::args::{AllNamespaces, RuleArgs};
use crate::commands::common::output::{Page, print, yaml};
use crate::commands::common::preview::Preview;
use crate::commands::common::scan::write_unlisted;
use crate::k8s::Cluster;
use crate::util::text::{counted, quoted};

const INTRODUCTION: &str = "\
# Suggested by orderly suggest. These are guesses: read the evidence above each rule.
# In Report mode a rule changes nothing. To see what each would do: orderly audit --rules FILE
";

#[derive(clap::Args)]
pub struct Args {
    /// Only these families, as audit names them
    #[arg(value_name = "FAMILY")]
    families: Vec<String>,
    #[command(flatten)]
    pub rules: RuleArgs,
    #[command(flatten)]
    all_namespaces: AllNamespaces,
    /// Work out a rule even where a preset fits
    #[arg(long)]
    no_presets: bool,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let (preview, mut found) = (Preview::open(cluster, args.rules).await?, Survey::default());
    found.skips_presets = args.no_presets;
    let unlisted = survey::take(&mut found, &preview, args.all_namespaces.or(namespace), |_, _| ()).await?;
    let mut families = leaks::families(&found);
    for name in &args.families {
        let family = families.iter().find(|family| family.name == *name);
        ensure!(family.is_some(), "there is no family {}; orderly audit names them", quoted(name));
        ensure!(family.is_some_and(Family::has_rule), "nothing leads from the objects of {name} to an owner or a user");
    }
    families.retain(|family| family.has_rule() && (args.families.is_empty() || args.families.contains(&family.name)));
    for family in &mut families {
        // Applying the file must not replace a rule that is there for other objects.
        while preview.rules.entries().contains_key(&family.name) {
            family.name.push_str("-new");
        }
    }

    let mut text = if families.is_empty() { "# No rule to suggest.\n" } else { INTRODUCTION }.to_owned();
    if !args.no_presets && args.families.is_empty() {
        text.extend(policy_presets(&found));
    }
    let mut shown = BTreeSet::new();
    for family in &families {
        match family.basis {
            Basis::Preset { name, .. } if shown.insert(name) => text.push_str(&preset(name, &families)?),
            Basis::Preset { .. } => {}
            _ => text.extend(["---\n", &suggestion::rule(family)]),
        }
    }
    print(&text)?;
    let mut notes = Page::default();
    let own = families.iter().filter(|family| !matches!(family.basis, Basis::Preset { .. })).count();
    notes.line(format!(
        "Suggested {} and {}. Nothing was changed.",
        counted(own, "rule"),
        counted(shown.len(), "preset")
    ));
    write_unlisted(&unlisted, &mut notes);
    eprint!("{}", notes.0);
    Ok(())
}

/// The preset's own rules, made as harmless as the suggested ones.
fn preset(name: &str, families: &[Family<'_>]) -> anyhow::Result<String> {
    let fitting =
        families.iter().filter(|family| matches!(family.basis, Basis::Preset { name: other, .. } if other == name));
    let mut comments: Vec<String> = fitting.flat_map(suggestion::evidence).collect();
    comments.push(
        "# Under collect, saveFor keeps copies, and neverOwnedFor also deletes what has leaked already.".to_owned(),
    );
    comments.push(format!("# The preset {name} fits. Apply it from here, or else with the chart's values:"));
    comments.push(format!("#   presets: {{{name}: {{enabled: true, mode: Report}}}}\n"));
    let (mut text, mut comments) = (String::new(), comments.join("\n"));
    for (_, rule) in presets::DOCUMENTS.iter().filter(|(preset, _)| *preset == name) {
        let mut rule = rule.clone();
        let period =
            rule.pointer_mut("/spec/collect").and_then(|collect| collect.as_object_mut()?.remove("neverOwnedFor"));
        json_patch::merge(&mut rule, &json!({"spec": {"mode": "Report"}}));
        text.extend(["---\n", &std::mem::take(&mut comments), &yaml(&rule)?]);
        text.extend(period.map(|period| {
            format!("# Left out: collect.neverOwnedFor: {period}, which also deletes what has leaked already.\n")
        }));
    }
    Ok(text)
}

fn policy_presets(found: &Survey) -> impl Iterator<Item = String> {
    let is_there = |group: &str| found.objects.iter().any(|object| object.resource.kind.group.ends_with(group));
    let fitting = presets::POLICIES.into_iter().filter(move |(_, group)| is_there(group));
    fitting.map(|(name, group)| format!("# There are objects of {group}. The preset {name} orders their teardown.\n"))
}
