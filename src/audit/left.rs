//! The families of leftovers, as the report has them.

use jiff::Timestamp;
use serde::Serialize;

use super::families::{age, removal};
use super::leftovers::{Cause, Leftover, Scan};
use crate::commands::common::located::ObjectId;
use crate::commands::common::output::Page;
use crate::util::text::{counted, some_of};

/// Without `--all`.
const MEMBERS_SHOWN: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LeftRow {
    pub name: &'static str,
    pub description: String,
    pub note: &'static str,
    pub count: usize,
    /// Deleting its members can lose data.
    pub data: bool,
    /// The command that deletes them. None if each must be edited instead.
    pub remove: Option<String>,
    pub objects: Vec<LeftMember>,
    #[serde(skip)]
    pub cause: Cause,
}

#[derive(Serialize)]
pub struct LeftMember {
    #[serde(flatten)]
    pub object: ObjectId,
    pub created: Option<Timestamp>,
    pub why: String,
    /// The requests that fail because of it.
    pub breaks: Option<String>,
    pub data: bool,
    /// False if a part of it still works.
    pub removable: bool,
}

/// A family that may have more members than were found.
#[derive(Serialize)]
pub struct Unchecked {
    pub family: &'static str,
    pub unlisted: Vec<String>,
}

impl LeftRow {
    /// `all` is sorted by cause.
    pub fn all(all: &[Leftover], flags: &str) -> Vec<Self> {
        let member = |it: &Leftover| LeftMember {
            object: ObjectId::named(&it.object.resource, &it.object.namespace, &it.object.name),
            created: it.object.created,
            why: it.why.clone(),
            breaks: it.breaks.clone(),
            data: it.is_data(),
            removable: it.is_removable,
        };
        let row = |members: &[Leftover]| {
            let cause = members[0].cause;
            let (noun, rest) = cause.title();
            Self {
                name: cause.name(),
                description: format!("{} {rest}", counted(members.len(), noun)),
                note: cause.note(),
                count: members.len(),
                data: members.iter().any(Leftover::is_data),
                remove: members.iter().any(|it| it.is_removable).then(|| removal(cause.name(), flags)),
                objects: members.iter().map(member).collect(),
                cause,
            }
        };
        all.chunk_by(|a, b| a.cause == b.cause).map(row).collect()
    }

    /// How many of its members make requests fail.
    pub fn broken(&self) -> usize {
        self.objects.iter().filter(|member| member.breaks.is_some()).count()
    }

    pub fn write(&self, page: &mut Page, shows_all: bool) {
        page.section(format!("{}: {}{}", self.name, self.description, if self.data { " (DATA)" } else { "" }));
        let shown = if shows_all || self.cause.is_urgent() { usize::MAX } else { MEMBERS_SHOWN };
        for member in self.objects.iter().take(shown) {
            let place = member.place().map(|name| format!(" in {name}")).unwrap_or_default();
            page.line(format!("  {}{place}, {} old", member.object.label(), age(member.created)));
            page.line(format!("    Why:     {}", member.why));
            member.breaks.iter().for_each(|breaks| page.line(format!("    BREAKS:  {breaks}")));
        }
        if self.count > shown {
            page.line(format!("  And {} more (list them with --all).", self.count - shown));
        }
        page.line(format!("  Note:    {}", self.note));
        self.remove.iter().for_each(|command| page.line(format!("  Remove:  {command}")));
    }
}

impl LeftMember {
    pub fn place(&self) -> Option<&str> {
        Some(&*self.object.namespace).filter(|name| !name.is_empty())
    }
}

impl Unchecked {
    pub fn all(scan: &Scan<'_>) -> Vec<Self> {
        let all = Cause::ALL.map(|cause| Self { family: cause.name(), unlisted: scan.lacks(cause) });
        all.into_iter().filter(|it| !it.unlisted.is_empty()).collect()
    }

    pub fn sentence(all: &[Self]) -> Option<String> {
        let names = some_of(all.iter().map(|it| it.family), all.len(), all.len());
        (!all.is_empty()).then(|| format!("Not fully checked, since kinds could not be listed: {names}."))
    }
}
