//! What `audit` found, as one page that loads nothing and runs nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::families::{FamilyRow, Member, Reason, age};
use super::left::{LeftMember, LeftRow};
use super::references::ReferenceRow;
use super::report::Audit;
use super::rules::{Row, RuleSummary};
use crate::commands::common::located::marked;
use crate::commands::common::stuck::{self, Group};
use crate::commands::common::waiting::Waiting;
use crate::util::duration;
use crate::util::text::{counted, excerpt, printable};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

// These keep the page small enough to send. JSON has everything.
const MAX_ROWS: usize = 200;
const MAX_MEMBERS: usize = 50;
/// A family with more members than this is folded.
const MAX_UNFOLDED: usize = 3;
const MAX_BARS: usize = 8;

/// Each band's label, and the days at which it ends.
const AGES: [(&str, u64); 5] =
    [("under a day", 1), ("1 to 7 days", 7), ("7 to 30 days", 30), ("30 to 365 days", 365), ("over a year", u64::MAX)];

// A chart's measures, in its own units.
const LABEL_WIDTH: usize = 140;
const BAR_WIDTH: usize = 150;
const CHART_WIDTH: usize = 340;
const ROW_HEIGHT: usize = 24;

/// A label, and how many have lost their owner and how many are unused.
type Bar = (String, [usize; 2]);

pub fn page(audit: &Audit) -> String {
    let place = audit.namespace.as_ref().map_or("the whole cluster".to_owned(), |name| format!("namespace {name}"));
    let with = |reason: Reason| {
        audit.families.iter().filter(|family| family.reason == reason).map(|family| family.count).sum()
    };
    let totals: [(usize, &str, &str); 6] = [
        (audit.broken(), "Missing backends that fail requests", "broken"),
        (audit.stuck.len(), "Stuck deletions", "broken"),
        (audit.left(), "Leftovers of uninstalls", "ownerGone"),
        (with(Reason::OwnerGone), "Likely leaks: owner gone", "ownerGone"),
        (with(Reason::Unused), "Likely leaks: unused", "unused"),
        (audit.dangling_references.len(), "Dangling references", ""),
    ];
    let (urgent, others): (Vec<_>, Vec<_>) = audit.leftovers.iter().partition(|row| row.cause.is_urgent());
    let causes = stuck::groups(&audit.stuck);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Orderly audit of " (place) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Orderly audit" }
                p.soft {
                    (counted(audit.scanned, "object")) " in " (place) ", read at "
                    (Timestamp::now().strftime("%F %R UTC")) ". Nothing was changed."
                }
                @if !audit.unlisted.is_empty() {
                    p { b { "Incomplete: " (counted(audit.unlisted.len(), "kind")) " could not be listed." } " See the end of the page." }
                }
                @for gap in audit.gaps() { p.soft { (gap) } }
                div.grid.totals {
                    @for (count, what, class) in totals { div.card { b class=(if count == 0 { "soft" } else { class }) { (count) } (what) } }
                }
                (leftovers("No backend", &urgent))
                @if !causes.is_empty() { h2 { "Stuck deletions" } }
                @for group in causes.iter().take(MAX_ROWS) { (cause(group)) }
                (more(causes.len(), MAX_ROWS))
                (leftovers("Left by uninstalls", &others))
                @if !audit.families.is_empty() { (leaks(audit)) }
                (tables(audit))
            }
        }
    };
    page.into_string() + "\n"
}

fn leftovers(title: &str, rows: &[&LeftRow]) -> Markup {
    let member = |it: &LeftMember| [it.object.label(), it.object.namespace.clone(), age(it.created), it.why.clone()];
    html! {
        @if !rows.is_empty() { h2 { (title) } }
        @for row in rows {
            article.card.alarm[row.broken() > 0] {
                h3 { (row.name) ": " (row.description) (data_mark(row.data)) }
                p { (row.note) }
                @for it in row.objects.iter().take(MAX_MEMBERS) {
                    @if let Some(breaks) = &it.breaks {
                        p { b.broken { (printable(&it.object.name)) " breaks " } (printable(breaks)) "." }
                    }
                }
                @if let Some(command) = &row.remove { p { "Remove: " code { (printable(command)) } } }
                details open[row.count <= MAX_UNFOLDED] {
                    summary { "Objects" }
                    (table(["OBJECT", "NAMESPACE", "AGE", "WHY"], row.objects.iter().map(member), MAX_MEMBERS))
                }
            }
        }
    }
}

fn cause(group: &Group<'_>) -> Markup {
    let member = |it: &&Waiting| [marked(&it.object), it.object.namespace.clone(), it.age(), it.state.clone()];
    let namespaces = group.namespaces();
    html! {
        article.card.alarm {
            h3 {
                @if let [only] = group.0[..] { (printable(&marked(&only.object))) } @else { (counted(group.0.len(), "object")) }
                @if !namespaces.is_empty() { " in " (namespaces) }
                ", for " (group.oldest().age())
            }
            p { "Why: " (printable(&group.why())) }
            p { "Next: " code { (printable(&group.oldest().next)) } }
            @if group.0.len() > 1 {
                details {
                    summary { "Objects" }
                    (table(["OBJECT", "NAMESPACE", "AGE", "STATE"], group.0.iter().map(member), MAX_MEMBERS))
                }
            }
        }
    }
}

fn data_mark(is_data: bool) -> Markup {
    html! { @if is_data { " " span.data { "DATA" } } }
}

fn leaks(audit: &Audit) -> Markup {
    let band = |member: &Member| {
        let days = member.created.map_or(0, |created| duration::between(created, Timestamp::now()).as_secs() / 86_400);
        AGES.iter().find(|(_, end)| days < *end).map_or("", |(label, _)| label)
    };
    let by_age = tally(audit, |_, member| band(member));
    let by_age = AGES.map(|(label, _)| (label.to_owned(), by_age.get(label).copied().unwrap_or_default()));
    html! {
        h2 { "Likely leaks" }
        div.grid {
            (chart("By namespace", &largest(tally(audit, |_, member| &member.namespace))))
            (chart("By kind", &largest(tally(audit, |family, _| &family.kind))))
            (chart("By age", &by_age))
        }
        p.soft { span.ownerGone { "■" } " owner gone " span.unused { "■" } " unused. " (audit.caveat().unwrap_or_default()) }
        @for row in audit.families.iter().take(MAX_ROWS) { (family(row)) }
        (more(audit.families.len(), MAX_ROWS))
    }
}

fn family(family: &FamilyRow) -> Markup {
    let class = if family.reason == Reason::OwnerGone { "ownerGone" } else { "unused" };
    let member = |member: &Member| [member.namespace.to_string(), member.name.to_string(), age(member.created)];
    html! {
        article.card {
            h3 { (family.name) ": " (counted(family.count, &family.kind)) ", " span class=(class) { (family.reason.words()) } (data_mark(family.data)) }
            p { (printable(&family.description)) ", in " (family.namespaces()) ". Age: " (family.ages()) "." }
            p { "Why: " (printable(&family.why)) "." }
            p { "Next: " code { (printable(&family.next)) } }
            p { "Remove: " code { (printable(&family.remove)) } }
            details {
                summary { "Objects" }
                (table(["NAMESPACE", "NAME", "AGE"], family.objects.iter().map(member), MAX_MEMBERS))
            }
        }
    }
}

fn tables(audit: &Audit) -> Markup {
    let notable: Vec<&Row> = audit.objects.iter().filter(|row| row.is_notable()).collect();
    html! {
        (section("Rules", RuleSummary::COLUMNS, audit.rules.iter().map(RuleSummary::cells)))
        (section("What the rules find", Row::COLUMNS, notable.into_iter().map(Row::cells)))
        @for (title, header, rows) in audit.references() { (section(title, header, rows.iter().map(ReferenceRow::cells))) }
        (section("Could not be listed", ["KIND", "WHY"], audit.unlisted.iter().map(|kind| [kind.resource.qualified(), kind.error.to_string()])))
    }
}

/// Nothing, if there are no rows.
fn section<const N: usize>(title: &str, header: [&str; N], rows: impl ExactSizeIterator<Item = [String; N]>) -> Markup {
    html! { @if rows.len() > 0 { h2 { (title) } div.card { (table(header, rows, MAX_ROWS)) } } }
}

fn table<const N: usize>(header: [&str; N], rows: impl ExactSizeIterator<Item = [String; N]>, limit: usize) -> Markup {
    let total = rows.len();
    let rows: Vec<[String; N]> = rows.take(limit).collect();
    // Cluster-scoped objects would have an empty column of namespaces.
    let columns: Vec<usize> = (0..N).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
    html! {
        table {
            tr.head { @for &column in &columns { th { (header[column]) } } }
            @for row in &rows {
                tr { @for &column in &columns { td data-name=(header[column]) { (printable(&row[column])) } } }
            }
        }
        (more(total, limit))
    }
}

fn more(total: usize, shown: usize) -> Markup {
    html! { @if total > shown { p.soft { "And " (total - shown) " more. " code { "orderly audit -o json" } " has them all." } } }
}

fn tally<'a>(audit: &'a Audit, label: impl Fn(&'a FamilyRow, &'a Member) -> &'a str) -> BTreeMap<&'a str, [usize; 2]> {
    let mut counts: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
    for family in &audit.families {
        for member in &family.objects {
            counts.entry(label(family, member)).or_default()[usize::from(family.reason == Reason::Unused)] += 1;
        }
    }
    counts
}

/// The largest counts, and the rest as one.
fn largest(counts: BTreeMap<&str, [usize; 2]>) -> Vec<Bar> {
    let mut bars: Vec<Bar> = counts.into_iter().map(|(label, counts)| (label.to_owned(), counts)).collect();
    bars.sort_by_key(|(_, [gone, unused])| Reverse(gone + unused));
    if bars.len() > MAX_BARS {
        let rest = bars.split_off(MAX_BARS - 1);
        let sum = |index: usize| rest.iter().map(|(_, counts)| counts[index]).sum();
        bars.push((counted(rest.len(), "other"), [sum(0), sum(1)]));
    }
    bars
}

fn chart(title: &str, bars: &[Bar]) -> Markup {
    let most = bars.iter().map(|(_, [gone, unused])| gone + unused).max().unwrap_or(0).max(1);
    let width = |count: usize| (count * BAR_WIDTH).div_ceil(most);
    html! {
        div.card {
            h3 { (title) }
            svg role="img" aria-label=(title) viewBox={ "0 0 " (CHART_WIDTH) " " (bars.len() * ROW_HEIGHT) } {
                @for (index, (label, [gone, unused])) in bars.iter().enumerate() {
                    g transform={ "translate(" (LABEL_WIDTH) " " (index * ROW_HEIGHT) ")" } {
                        title { (printable(label)) ": " (gone) " owner gone, " (unused) " unused" }
                        text x="-8" y="16" text-anchor="end" { (excerpt(label, 17)) }
                        rect.ownerGone y="4" height="16" width=(width(*gone)) {}
                        rect.unused y="4" height="16" x=(width(*gone)) width=(width(*unused)) {}
                        text x=(width(*gone) + width(*unused) + 6) y="16" { (gone + unused) }
                    }
                }
            }
        }
    }
}
