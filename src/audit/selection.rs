//! `orderly audit FAMILY`: one family, as text or as a list for `orderly delete -f -`.

use anyhow::{Result, bail};
use serde::{Serialize, Serializer};

use super::left::Unchecked;
use super::leftovers::Cause;
use super::report::Audit;
use crate::commands::common::output::{Format, Output, Page, Report};
use crate::commands::common::scan::write_unlisted;
use crate::util::text::{counted, quoted};

/// An audit that has been narrowed to this family.
struct Selection<'a>(&'a Audit, &'a str);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    api_version: &'a str,
    kind: &'a str,
    items: Vec<Reference<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reference<'a> {
    api_version: &'a str,
    kind: &'a str,
    metadata: Name<'a>,
}

#[derive(Serialize)]
struct Name<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    name: &'a str,
}

/// Drops every other family. One of leftovers may be empty, and one of leaks exists only while it has members.
pub fn narrow(audit: &mut Audit, name: &str) -> Result<()> {
    let cause = Cause::ALL.into_iter().find(|cause| cause.name() == name);
    audit.leftovers.retain(|row| row.name == name);
    audit.not_checked.retain(|row| row.family == name);
    audit.families.retain(|row| row.name == name && cause.is_none());
    if cause.is_none() && audit.families.is_empty() {
        bail!("there is no family {}; orderly audit names them", quoted(name));
    } else if audit.namespace.is_some() && cause.is_some_and(Cause::is_cluster_scoped) {
        bail!("the objects of {name} are in no namespace; leave out -n");
    }
    Ok(())
}

pub fn show(audit: &Audit, name: &str, format: Format) -> Result<()> {
    let selection = Selection(audit, name);
    if format != Format::Text {
        // Before the list, so that it is not mixed with the plan of the command that reads it.
        let mut notes = Page::default();
        selection.write_warnings(&mut notes);
        selection.write_gaps(&mut notes);
        eprint!("{}", notes.0);
    }
    Output { format }.show(&selection)
}

impl Selection<'_> {
    fn write_warnings(&self, page: &mut Page) {
        let Self(Audit { leftovers, families, .. }, name) = self;
        let left = || leftovers.iter().flat_map(|row| &row.objects);
        let leaked: usize = families.iter().filter(|row| row.data).map(|row| row.count).sum();
        let data = leaked + left().filter(|member| member.data).count();
        if data > 0 {
            page.line(format!("warning: deleting {name} can lose DATA, in {}", counted(data, "object")));
        }
        for member in left().filter(|member| !member.removable) {
            page.line(format!("warning: {} is left out: {}", member.object.label(), member.why));
        }
    }

    fn write_gaps(&self, page: &mut Page) {
        let gaps = [self.0.caveat(), Unchecked::sentence(&self.0.not_checked)];
        gaps.into_iter().flatten().for_each(|line| page.section(line));
        write_unlisted(&self.0.unlisted, page);
    }
}

impl Serialize for Selection<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let reference =
            |api_version, kind, namespace, name| Reference { api_version, kind, metadata: Name { namespace, name } };
        let left = self.0.leftovers.iter().flat_map(|row| &row.objects).filter(|it| it.removable).map(|it| &it.object);
        let mut items: Vec<_> = left.map(|it| reference(&it.api_version, &it.kind, &it.namespace, &it.name)).collect();
        for row in &self.0.families {
            items.extend(row.objects.iter().map(|it| reference(&row.api_version, &row.kind, &it.namespace, &it.name)));
        }
        List { api_version: "v1", kind: "List", items }.serialize(serializer)
    }
}

impl Report for Selection<'_> {
    fn write(&self, page: &mut Page) {
        let Self(Audit { leftovers, families, .. }, name) = self;
        if leftovers.is_empty() && families.is_empty() {
            page.line(format!("{name}: none found."));
        }
        for row in leftovers {
            row.write(page, true);
        }
        for row in families {
            row.write(page, true);
        }
        self.write_gaps(page);
    }
}
