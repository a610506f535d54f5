//! A deletion's impact, as the warnings of its DELETE.

use crate::relations::impact::{Effect, Harm, Impact, Seen};
use crate::util::text::{self, counted};

/// With the one that names the command, there are five.
const MAX_LINES: usize = 4;
/// The API server cuts a longer warning short once there are many.
const MAX_BYTES: usize = 256;

/// Worst first. Whoever deletes a namespace knows that its contents go.
pub fn notable(impact: &Impact) -> Vec<(&'static str, &Effect)> {
    let parts = [("strands", &impact.stranded), ("leaves", &impact.left), ("destroys", &impact.destroyed)];
    let mut all: Vec<_> = parts
        .into_iter()
        .flat_map(|(verb, all)| all.iter().map(move |it| (verb, it)))
        .filter(|(_, it)| !it.is_content)
        .collect();
    all.sort_by_key(|(_, effect)| effect.harm);
    all
}

pub fn lines(impact: &Impact, may_list: impl Fn(&Effect) -> bool, target: &str) -> Vec<String> {
    let mut all = notable(impact);
    all.retain(|(_, effect)| may_list(effect));
    let groups: Vec<_> =
        all.chunk_by(|a, b| (a.0, &a.1.resource, a.1.harm) == (b.0, &b.1.resource, b.1.harm)).collect();
    let line = |group: &&[(&str, &Effect)]| {
        let (verb, first) = group[0];
        let place = if first.namespace.is_empty() { String::new() } else { format!(" in {}", first.namespace) };
        let more = if group.len() > 1 { format!(" and {} more", group.len() - 1) } else { String::new() };
        let data = if first.harm == Harm::Data { "the data of " } else { "" };
        // The evidence can name an object of another kind, which the user may not be allowed to list.
        let why = if first.harm == Harm::Cluster { format!(": {}", first.why) } else { String::new() };
        text::excerpt(&format!("this deletion {verb} {data}{}{place}{more}{why}", first.label()), MAX_BYTES)
    };
    let rest = match groups.iter().skip(MAX_LINES).map(|group| group.len()).sum::<usize>() {
        0 => String::new(),
        count => format!(", and for {}", counted(count, "more object")),
    };
    let last = if impact.seen == Seen::All {
        (!groups.is_empty()).then(|| format!("for the reasons{rest}, run before deleting: orderly plan {target}"))
    } else {
        Some(format!("Orderly had no time to see all that this does; run before deleting: orderly plan {target}"))
    };
    groups.iter().take(MAX_LINES).map(line).chain(last).collect()
}
