//! Weighs the evidence for each possible family, and gives each object to one at most.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use super::family::{Basis, Family};
use super::links::{self, Link, each_link};
use super::names::{self, MANY_WORDS, SEPARATORS, Wildcard};
use super::object::{Key, Object};
use super::survey::{OFTEN_LEAKED, Survey};
use crate::api::keys::INSTANCE;
use crate::api::{Resource, keys};
use crate::util::{duration, hash, text};

/// How many different names make a family. One name in many namespaces is one coincidence.
const ENOUGH: usize = 3;
/// The same, if a key is named after the owner's kind.
const ENOUGH_IF_SPELLED: usize = 2;
/// An object that is older than its supposed owner by more than this was not made for it.
const HEAD_START: Duration = Duration::from_hours(1);
/// A program makes an object within this time of its owner. People seldom do.
const PROMPTLY: Duration = Duration::from_mins(10);
/// How many names make a family if they differ only in a number.
const ENOUGH_NUMBERS: usize = 10;
const MAX_LABELS: usize = 2;

/// An ownerless object, and the existing object that it leads to.
type Pair<'a> = (&'a Object, &'a Object);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Candidate<'a> {
    kind: &'a Resource,
    link: Link<'a>,
    owner: &'a Resource,
}

/// Largest first.
pub fn families(survey: &Survey) -> Vec<Family<'_>> {
    let mut search = Search { survey, free: BTreeMap::new(), taken: HashSet::new(), owners: HashMap::new() };
    for object in &survey.objects {
        *search.owners.entry((&object.resource, &object.namespace)).or_default() += 1;
        if object.ownerless.is_some() {
            search.free.entry(&object.resource).or_default().push(object);
        }
    }
    let mut all = search.by_preset();
    all.extend(search.by_link());
    if survey.has_listed("", "Pod") && survey.has_listed("apps", "Deployment") {
        all.extend(search.by_name());
    }
    all.sort_by_key(|family| (Reverse(family.leaked.len()), Reverse(family.owned.len())));
    let mut namesakes: HashMap<String, usize> = HashMap::new();
    for family in &mut all {
        let count = namesakes.entry(family.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            family.name = format!("{}-{count}", family.name);
        }
    }
    all
}

struct Search<'a> {
    survey: &'a Survey,
    /// The ownerless objects of each kind.
    free: BTreeMap<&'a Resource, Vec<&'a Object>>,
    /// Those that a family has, by address.
    taken: HashSet<*const Object>,
    /// How many objects there are of each kind in each namespace.
    owners: HashMap<(&'a Resource, &'a str), usize>,
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> HashSet<&'a str> {
    names.collect()
}

impl<'a> Search<'a> {
    fn free(&self, kind: &Resource) -> impl Iterator<Item = &'a Object> {
        self.free.get(kind).into_iter().flatten().copied().filter(|object| self.is_free(object))
    }

    fn is_free(&self, object: &Object) -> bool {
        !self.taken.contains(&std::ptr::from_ref(object))
    }

    /// Adds a member that has no owner.
    fn add_ownerless(&mut self, family: &mut Family<'a>, object: &'a Object) {
        self.taken.insert(object);
        if self.survey.is_in_use(object) {
            family.in_use += 1;
        } else {
            family.leaked.push(object);
        }
    }

    fn by_preset(&mut self) -> Vec<Family<'a>> {
        let (survey, mut families) = (self.survey, BTreeMap::new());
        for object in &survey.objects {
            let Some((name, sought)) = object.ownerless.as_ref().and_then(|found| found.preset.as_ref()) else {
                continue;
            };
            let owner = sought.last().map(|sought| &*sought.resource);
            let family = families.entry((*name, &object.resource, owner));
            let family = family.or_insert_with(|| Family::new(&object.resource, Basis::Preset { name, owner }));
            let found = sought.iter().find_map(|sought| survey.find(&sought.resource, &sought.namespace, &sought.name));
            family.owned.extend(found.map(|owner| (object, owner)));
            let is_sure =
                sought.iter().all(|sought| survey.listed.contains(&sought.resource)) && survey.has_listed("", "Pod");
            if found.is_none() && is_sure {
                self.add_ownerless(family, object);
            }
            self.taken.insert(object);
        }
        families.into_values().collect()
    }

    fn by_link(&mut self) -> Vec<Family<'a>> {
        let (mut families, mut forms, mut spoken_for) = (Vec::new(), HashSet::new(), HashSet::new());
        let candidates = self.candidates();
        let mut explained: HashMap<(&Resource, Link<'_>), HashSet<*const Object>> = HashMap::new();
        for (Candidate { kind, link, .. }, pairs) in &candidates {
            explained
                .entry((kind, *link))
                .or_default()
                .extend(pairs.iter().map(|(object, _)| std::ptr::from_ref(*object)));
        }
        for (candidate, mut pairs) in candidates {
            let before = pairs.len();
            // If many of the same form lead only to other kinds, the names alone do not say which kind is meant.
            let has_rivals =
                explained.get(&(candidate.kind, candidate.link)).is_some_and(|all| all.len() * 2 >= before * 3);
            if has_rivals && !candidate.link.spells(candidate.owner) && !pairs.iter().all(is_prompt) {
                continue;
            }
            pairs.retain(|(object, _)| self.is_free(object) && !spoken_for.contains(&std::ptr::from_ref(*object)));
            // What a likelier family has left over is no evidence.
            if pairs.len() * 2 < before || forms.contains(&(candidate.kind, candidate.link)) {
                continue;
            }
            let labels = shared_labels(&mut pairs, candidate.link);
            if self.is_family(candidate, &pairs, &labels) {
                self.taken.extend(pairs.iter().map(|(object, _)| std::ptr::from_ref(*object)));
                let Candidate { kind, link, owner } = candidate;
                forms.insert((kind, link));
                // A key leaves no doubt which objects are the family's, even those whose owner is gone.
                if !matches!(link, Link::Name { .. }) {
                    spoken_for.extend(self.members(candidate, &labels).map(|(object, _)| std::ptr::from_ref(object)));
                }
                families.push(Family { labels, owned: pairs, ..Family::new(kind, Basis::Link { link, owner }) });
            }
        }
        // `db-admin-password` has the form of `NAME-password` too, so the narrowest form chooses first.
        families.sort_by_key(|family| match family.basis {
            Basis::Link { link: Link::Name { prefix, suffix, .. }, .. } => Reverse(prefix.len() + suffix.len()),
            _ => Reverse(usize::MAX),
        });
        for family in &mut families {
            let Basis::Link { link, owner } = family.basis else { continue };
            let is_by_hand = |object: &Object| object.writer().starts_with("kubectl");
            // What a person made is a member only beside others that a person made, and that have their owners.
            let by_hand = family.owned.iter().filter(|(object, _)| is_by_hand(object));
            let homes_by_hand = distinct(by_hand.map(|(object, _)| &*object.namespace));
            let is_marked = !family.labels.is_empty() || !matches!(link, Link::Name { .. });
            let allows_by_hand = family.owned.is_empty() || (is_marked && !homes_by_hand.is_empty());
            let members = self.members(Candidate { kind: family.kind, link, owner }, &family.labels);
            for (object, name) in members.collect::<Vec<_>>() {
                // Another of its labels may say in which namespace the owner is.
                let mut homes = object.values().map(|(_, value)| value).chain([&*object.namespace]);
                if !homes.any(|home| self.survey.find(owner, home, name).is_some())
                    && (allows_by_hand || !is_by_hand(object) || homes_by_hand.contains(&*object.namespace))
                {
                    self.add_ownerless(family, object);
                }
            }
        }
        families
    }

    /// The free objects that have this form, each with the name of its owner.
    fn members(
        &self,
        candidate: Candidate<'a>,
        labels: &[(&Key, &str)],
    ) -> impl Iterator<Item = (&'a Object, &'a str)> {
        let all = self.free.get(candidate.kind).into_iter().flatten().copied();
        let named = all.filter_map(move |object| Some((object, candidate.link.owner_name(object)?)));
        named.filter(move |(object, _)| {
            self.is_free(object) && labels.iter().all(|(key, value)| object.value(key) == Some(value))
        })
    }

    /// Every way that leads more than once from ownerless objects to existing ones, likeliest first.
    fn candidates(&self) -> Vec<(Candidate<'a>, Vec<Pair<'a>>)> {
        let objects = || self.free.keys().flat_map(|kind| self.free(kind));
        let each = |visit: &mut dyn FnMut(Candidate<'a>, Pair<'a>)| {
            for object in objects() {
                each_link(self.survey, object, &mut |link, owner| {
                    visit(Candidate { kind: &object.resource, link, owner: &owner.resource }, (object, owner));
                });
            }
        };
        // Most occur once, so they are first only counted.
        let mut is_repeated: HashMap<u64, bool> = HashMap::new();
        each(&mut |candidate, _| {
            is_repeated.entry(hash(candidate)).and_modify(|is| *is = true).or_default();
        });
        let mut found: HashMap<Candidate<'a>, Vec<Pair<'a>>> = HashMap::new();
        each(&mut |candidate, pair| {
            if is_repeated.get(&hash(candidate)) == Some(&true) || candidate.link.spells(candidate.owner) {
                found.entry(candidate).or_default().push(pair);
            }
        });
        // An operator's own key needs no live owner to be understood.
        let keys = objects().flat_map(|object| object.values().map(move |(key, _)| (&*object.resource, key)));
        for (kind, key) in keys.collect::<HashSet<_>>() {
            for owner in self.survey.listed.iter().filter(|owner| links::declares(key, owner)) {
                found.entry(Candidate { kind, link: Link::Value(key), owner }).or_default();
            }
        }
        let mut found: Vec<_> =
            found.into_iter().filter(|(candidate, _)| self.survey.listed.contains(candidate.owner)).collect();
        found.sort_by_cached_key(|(candidate, pairs)| {
            let is_spelled = candidate.link.spells(candidate.owner);
            let weight = match candidate.link {
                // Of a Pipeline and its run, the run is what the object was made for.
                _ if is_spelled => distinct(self.members(*candidate, &[]).map(|(_, name)| name)).len(),
                // It fits words too, so it must explain far more than a narrower form does.
                Link::Name { last: Some(Wildcard::Any(_)), .. } => pairs.len() * 3 / 5,
                _ => pairs.len(),
            };
            let is_owned = pairs.iter().filter(|(_, owner)| owner.is_owned).count() * 2 > pairs.len();
            (Reverse((is_spelled, weight, pairs.len())), links::rank(candidate.owner, is_owned), *candidate)
        });
        found
    }

    fn is_family(&self, candidate: Candidate<'a>, pairs: &[Pair<'a>], labels: &[(&Key, &str)]) -> bool {
        let Candidate { link, owner, .. } = candidate;
        if matches!(link, Link::Value(key) if links::declares(key, owner)) {
            return distinct(self.members(candidate, labels).map(|(_, name)| name)).len() >= ENOUGH_IF_SPELLED;
        }
        let is_older = |(object, owner): &&Pair<'_>| {
            object.created.zip(owner.created).is_some_and(|(made, then)| duration::between(made, then) > HEAD_START)
        };
        let owners = distinct(pairs.iter().filter(|pair| !is_older(pair)).map(|(_, owner)| &*owner.name));
        if link.spells(owner) {
            return owners.len() >= ENOUGH_IF_SPELLED;
        }
        // Every part of an application has the instance label. It counts only on what says that an operator made it.
        let is_conventional = matches!(link, Link::Value(key) if key.text() == INSTANCE)
            && labels.iter().all(|(key, _)| key.text() != keys::MANAGED_BY);
        if owners.len() < ENOUGH_IF_SPELLED || is_conventional || !is_generated_ending(link, pairs) {
            return false;
        }
        // Generated names, such as `run-x7k2p` or `pr-101`, do not recur by chance.
        let random = owners.iter().filter(|name| name.split(SEPARATORS).any(names::looks_random)).count();
        if owners.len() >= ENOUGH
            && (random * 2 > owners.len() || names::alike(&Vec::from_iter(owners.clone())).len() == 1)
        {
            return true;
        }
        // Otherwise most objects of the owner's kind must have one, wherever there is any.
        let members: Vec<&Object> = self.members(candidate, labels).map(|(object, _)| object).collect();
        let homes = distinct(members.iter().map(|object| if owner.namespaced { &*object.namespace } else { "" }));
        let all: usize = homes.iter().filter_map(|home| self.owners.get(&(owner, *home))).sum();
        let served = pairs.iter().map(|(_, owner)| std::ptr::from_ref(*owner)).collect::<HashSet<_>>().len();
        let is_many = owners.len() >= MANY_WORDS;
        let are_prompt = pairs.iter().all(is_prompt);
        if are_prompt && says_generated(link, labels) {
            return owners.len() >= ENOUGH || served == all;
        } else if owners.len() < ENOUGH {
            return false;
        }
        // A cluster-scoped object has a chance of a namesake in every namespace.
        let is_usual = if (is_many && owner.namespaced) || are_prompt { served * 5 >= all * 3 } else { served == all };
        if owner.is_custom() || matches!(link, Link::Value(_)) {
            is_usual || (is_many && (are_prompt || pairs.len() * 5 >= members.len() * 4))
        } else {
            is_usual && pairs.len() * 5 >= members.len()
        }
    }

    fn by_name(&mut self) -> Vec<Family<'a>> {
        let mut families = Vec::new();
        let kinds: Vec<&Resource> = self.free.keys().copied().filter(|kind| kind.kind.is_any(&OFTEN_LEAKED)).collect();
        for kind in kinds {
            let objects: Vec<&Object> = self.free(kind).filter(|object| text::is_domain(&object.name)).collect();
            let all: Vec<&str> = objects.iter().map(|object| &*object.name).collect();
            for group in names::alike(&all) {
                let names: Vec<&str> = group.iter().map(|index| all[*index]).collect();
                if distinct(names.iter().copied()).len() < ENOUGH {
                    continue;
                }
                let (pattern, glob) = names::describe(&names);
                // People number things too: `backup-key-2024`, `dashboard-1860`.
                let is_random = names.iter().any(|name| name.split(SEPARATORS).any(names::is_random_text));
                if !glob.contains(char::is_alphabetic) || (!is_random && names.len() < ENOUGH_NUMBERS) {
                    continue;
                }
                let mounted = group.iter().filter(|index| self.survey.is_mounted(objects[**index])).count();
                let mut family = Family::new(kind, Basis::Names { pattern, glob, mounted });
                for index in &group {
                    self.add_ownerless(&mut family, objects[*index]);
                }
                families.extend((family.leaked.len() >= 2).then_some(family));
            }
        }
        families
    }
}

/// Whether a key says that it holds the owner, or a label that an operator made the objects.
fn says_generated(link: Link<'_>, labels: &[(&Key, &str)]) -> bool {
    let is_tool = |value: &str| ["terraform", "kustomize", "pulumi", "ansible"].contains(&&*value.to_lowercase());
    matches!(link, Link::Value(key) if ["owner", "parent"].iter().any(|word| key.parts().1.contains(word)))
        || labels.iter().any(|(key, value)| key.text().ends_with("-by") && !is_tool(value))
}

fn is_prompt((object, owner): &Pair<'_>) -> bool {
    let times = object.created.zip(owner.created);
    times.is_none_or(|(made, then)| made.duration_since(then).unsigned_abs() <= PROMPTLY)
}

/// Whether the last parts of these names are as varied as the link says. `api-2` and `web-3` have nothing in common.
fn is_generated_ending(link: Link<'_>, pairs: &[Pair<'_>]) -> bool {
    let Link::Name { last, .. } = link else { return true };
    let has_words = link.words().next().is_some();
    let endings = distinct(pairs.iter().map(|(object, _)| names::split_last(&object.name).1));
    let are_random = endings.iter().filter(|ending| names::is_random_text(ending)).count() * 2 > endings.len();
    match last {
        None => has_words,
        Some(Wildcard::Number) => has_words && endings.len() > 1,
        Some(Wildcard::Any(_)) => {
            has_words && endings.len() * 10 >= pairs.len() * 9 && (are_random || endings.len() >= MANY_WORDS)
        }
        Some(_) => endings.len() >= ENOUGH && are_random,
    }
}

/// The labels that at least three in four have. The others are dropped from `pairs`, as look-alikes.
fn shared_labels<'a>(pairs: &mut Vec<Pair<'a>>, link: Link<'_>) -> Vec<(&'a Key, &'a str)> {
    let mut counts: BTreeMap<(&Key, &str), usize> = BTreeMap::new();
    let is_telling = |(key, _): &(&Key, &str)| {
        let is_orderly = key.parts().0 == keys::GROUP;
        let is_label = matches!(key, Key::Label(_)) && key.text() != INSTANCE;
        is_label && !is_orderly && !links::is_organizational(key) && link != Link::Value(key) && link != Link::Hook
    };
    for label in pairs.iter().flat_map(|(object, _)| object.values()).filter(is_telling) {
        *counts.entry(label).or_default() += 1;
    }
    let mut shared: Vec<_> =
        counts.into_iter().filter(|(_, count)| *count >= ENOUGH_IF_SPELLED && count * 4 >= pairs.len() * 3).collect();
    shared.sort_by_key(|((key, _), count)| (!key.text().ends_with("-by"), Reverse(*count)));
    let labels: Vec<(&Key, &str)> = shared.into_iter().take(MAX_LABELS).map(|(label, _)| label).collect();
    pairs.retain(|(object, _)| labels.iter().all(|(key, value)| object.value(key) == Some(value)));
    labels
}
