//! Stuck deletions, with those of one cause as one finding.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::located::marked;
use super::output::Page;
use super::waiting::Waiting;
use crate::relations::kinds::vendor_of_group;
use crate::util::text::{counted, some_of};

/// How the reason of a namespace or a release begins. The object and its own reason follow.
const WAITS: &str = "it waits for ";

/// Never empty. The oldest is first.
pub struct Group<'a>(pub Vec<&'a Waiting>);

/// A reason's first clause, which is the cause, and the rest, which is particular to the object.
pub fn split(reason: &str) -> (String, &str) {
    let inner = reason.strip_prefix(WAITS).and_then(|rest| rest.split_once(": "));
    let why = inner.map_or(reason, |(_, why)| why);
    let (first, rest) = why.split_once("; ").unwrap_or((why, ""));
    (if inner.is_some() { format!("each waits for an object: {first}") } else { first.to_owned() }, rest)
}

/// Largest first, and otherwise in the order given. `parts` gives a row's reason and finalizers.
pub fn by_cause<T>(all: &[T], parts: impl Fn(&T) -> (&str, &[String])) -> Vec<Vec<&T>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<&T>>::new());
    for row in all {
        let (reason, finalizers) = parts(row);
        let cause = split(reason).0;
        // If all that is known is that a finalizer stays, only its domain tells one controller from another.
        let finalizers = finalizers.iter().filter(|_| cause.contains("finalizer"));
        let vendors: BTreeSet<&str> =
            finalizers.map(|name| vendor_of_group(name.split('/').next().unwrap_or(name))).collect();
        let place = *places.entry((cause, vendors)).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[place].push(row);
    }
    groups.sort_by_key(|group| Reverse(group.len()));
    groups
}

/// Largest first, and then oldest first.
pub fn groups(all: &[Waiting]) -> Vec<Group<'_>> {
    let mut groups: Vec<Group<'_>> = by_cause(all, |row| (&row.why, &row.finalizers)).into_iter().map(Group).collect();
    for group in &mut groups {
        group.0.sort_by_key(|row| row.since);
    }
    groups.sort_by_key(|group| (Reverse(group.0.len()), group.0[0].since));
    groups
}

fn few<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: BTreeSet<&str> = names.filter(|name| !name.is_empty()).collect();
    some_of(&names, 2, names.len())
}

impl Group<'_> {
    pub fn oldest(&self) -> &Waiting {
        self.0[0]
    }

    pub fn namespaces(&self) -> String {
        few(self.0.iter().map(|row| &*row.object.namespace))
    }

    pub fn objects(&self) -> String {
        let first = marked(&self.oldest().object);
        if self.0.len() == 1 { first } else { format!("{}: {first}, ...", counted(self.0.len(), "object")) }
    }

    pub fn why(&self) -> String {
        let first = self.oldest();
        let why = if self.0.iter().all(|row| row.why == first.why) { first.why.clone() } else { split(&first.why).0 };
        let finalizers = few(self.0.iter().flat_map(|row| &row.finalizers).map(String::as_str));
        if finalizers.is_empty() { why } else { format!("{finalizers}: {why}") }
    }
}

pub fn write(all: &[Waiting], page: &mut Page, shows_all: bool) {
    if !all.is_empty() {
        page.section(format!(
            "Stuck: {}, with {}.",
            counted(all.len(), "deletion"),
            counted(groups(all).len(), "cause")
        ));
        table(all, page, shows_all);
    }
}

pub fn table(all: &[Waiting], page: &mut Page, shows_all: bool) {
    let groups = groups(all);
    let Some(first) = groups.first() else { return };
    if shows_all {
        return Waiting::table(all, page);
    }
    let row = |it: &Group<'_>| {
        [it.namespaces(), it.objects(), few(it.0.iter().map(|row| &*row.state)), it.oldest().age(), it.why()]
    };
    page.table(["NAMESPACE", "OBJECT", "STATE", "AGE", "WHY"], groups.iter().map(row));
    page.section(format!("For more on one of them: {}", first.oldest().next));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Resource;
    use crate::commands::common::located::ObjectId;

    #[test]
    fn one_cause_is_one_finding() {
        let (down, silent) = ("its operator seems to be down", "its controller has not removed the finalizer");
        let waits = |name: &str| format!("it waits for Bucket/{name}: {down}");
        for (rows, expected) in [
            (vec![("a.io/x", down.to_owned()); 40], vec![40]),
            (vec![("a.io/x", format!("{down}; it says a")), ("b.io/y", format!("{down}; it says b"))], vec![2]),
            (vec![("s3.a.io/x", silent.into()), ("b.io/y", silent.into()), ("db.a.io/z", silent.into())], vec![2, 1]),
            (vec![("a.io/x", "it names Secret/a".into()), ("a.io/x", "it names Secret/b".into())], vec![1, 1]),
            (vec![("", waits("a")), ("", waits("b")), ("a.io/x", down.into())], vec![2, 1]),
        ] {
            let row = |(finalizer, why): &(&str, String)| Waiting {
                object: ObjectId::named(&Resource::default(), "ns", "name"),
                state: String::new(),
                stuck: true,
                since: None,
                finalizers: vec![(*finalizer).to_owned()],
                why: why.clone(),
                next: String::new(),
            };
            let all: Vec<Waiting> = rows.iter().map(row).collect();
            assert_eq!(groups(&all).iter().map(|group| group.0.len()).collect::<Vec<_>>(), expected, "{rows:?}");
        }
    }
}
