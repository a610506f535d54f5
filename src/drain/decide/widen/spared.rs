//! What widening must not take, because a cleanup may still need it.

use std::collections::BTreeSet;

use super::history::History;
use crate::api::details::Pods;
use crate::api::{Item, Labels, keys};
use crate::drain::decide::inventory::{is_credential, is_workload, reachable};
use crate::drain::decide::references::{self, Link};
use crate::drain::decide::targets::left_to_kubernetes;
use crate::drain::decide::{Operators, Plan, Policies};
use crate::relations::installers::is_part_of_installer;

/// A drain that makes no progress. Objects are named by their place in the inventory.
pub struct Stall<'a, 'b> {
    pub plan: &'b Plan<'a>,
    /// Deleted, and not gone.
    pub awaited: BTreeSet<usize>,
    pub policies: &'b Policies,
    pub operators: &'b Operators,
    pub history: &'b History,
}

impl Stall<'_, '_> {
    /// Whether it has been deleted, and its operator says that it will go on in its own time.
    pub fn waits_on_purpose(&self, index: usize) -> bool {
        let item = &self.plan.items[index];
        item.meta.is_deleting() && item.details.waits_on_purpose
    }
}

pub struct Spared<'a, 'b> {
    stall: &'b Stall<'a, 'b>,
    items: &'a [Item],
    pub to_go: BTreeSet<usize>,
    is_kept: Vec<bool>,
    /// Operators, and workloads behind a Service.
    is_essential: Vec<bool>,
}

impl<'a, 'b> Spared<'a, 'b> {
    /// Credentials, operators and what they run on, the cleanups' own objects, and what a person ordered later.
    pub fn from_eviction(stall: &'b Stall<'a, 'b>) -> Self {
        let mut spared = Self::always(stall);
        spared.spare_claims();
        let running: Vec<&Pods> = spared.pods().collect();
        spared.spare_where(|item| {
            let is_plumbing =
                item.kind().is("coordination.k8s.io", "Lease") || item.kind().kind.ends_with("NetworkPolicy");
            (is_plumbing && !running.is_empty()) || running.iter().any(|pods| selects(&item.details.selector, pods))
        });
        spared
    }

    /// All that a healthy cleanup may be using: its backend and its configuration too.
    pub fn from_widening(stall: &'b Stall<'a, 'b>, links: &[Link<'_>]) -> Self {
        let mut spared = Self::always(stall);
        let (items, family) = (spared.items, &stall.plan.family);
        spared.spare_where(|item| stall.history.is_new(item));

        // Only operators are essential so far. Their helpers are installed with them.
        let operators: Vec<&Pods> = spared.essential_pods().collect();
        spared.spare_essential(|pods| operators.iter().any(|operator| are_installed_together(operator, pods)));

        let selectors: Vec<&Labels> =
            items.iter().map(|item| &item.details.selector).filter(|s| !s.is_empty()).collect();
        spared.spare_essential(|pods| selectors.iter().any(|selector| selects(selector, pods)));

        // A last, extra node leads to all that is still to go.
        let mut referred = vec![Vec::new(); items.len()];
        for link in links {
            let is_runtime = is_workload(items[link.to].kind()) || is_claim(&items[link.to]);
            referred[link.from].extend((link.is_ref() || (is_runtime && link.fits)).then_some(link.to));
        }
        for (from, targets) in referred.iter_mut().enumerate() {
            targets.retain(|to| *to != from);
        }
        referred.push(spared.to_go.iter().copied().collect());
        for index in reachable(&referred, items.len()) {
            let is_kept_whole = !stall.awaited.contains(&index);
            for to in &referred[index] {
                spared.is_kept[*to] = true;
            }
            for owned in family.descendants(index) {
                spared.is_kept[owned] |= is_workload(items[owned].kind()) || (is_kept_whole && is_claim(&items[owned]));
            }
        }
        spared.spare_claims();
        spared
    }

    fn always(stall: &'b Stall<'a, 'b>) -> Self {
        let Stall { plan, history, .. } = stall;
        let (items, none) = (plan.items, vec![false; plan.items.len()]);
        let mut spared = Self { stall, items, to_go: plan.to_go(), is_kept: none.clone(), is_essential: none };

        // An installer's uninstall would remove the operators and credentials that it installed.
        let awaits_installer = stall.awaited.iter().any(|index| is_part_of_installer(items[*index].kind()));
        spared.spare_where(|item| {
            let uninstalls = is_part_of_installer(item.kind()) && !item.meta.finalizers.is_empty();
            is_credential(item.kind()) || item.is_in_use() || (uninstalls && !awaits_installer)
        });
        let accounts = stall.operators.among(items);
        spared.spare_essential(|pods| accounts.contains(pods.service_account.as_str()));

        let is_cleanup = |index: &usize| {
            let (item, owners) = (&items[*index], plan.family.ancestors(*index));
            let is_runner = item.kind().is_any(&[("", "Pod"), ("batch", "Job")]) && is_running(item);
            let is_for_deletion = owners.iter().any(|owner| items[*owner].meta.is_deleting());
            is_for_deletion || (is_runner && owners.is_empty())
        };
        let cleanups = (0..items.len()).filter(|index| history.is_new(&items[*index])).filter(is_cleanup);
        let ordered = plan.planned.iter().filter(|place| place.is_ordered_later).map(|place| place.index);
        let annotated = (0..items.len()).filter(|index| plan.is_in_later_wave(&items[*index]));
        let named = references::by_policy(items, stall.policies).into_iter();
        let named = named.filter(|edge| spared.to_go.contains(&edge.from) && !spared.to_go.contains(&edge.to));
        let roots: Vec<usize> = cleanups.chain(ordered).chain(annotated).chain(named.map(|edge| edge.to)).collect();
        let waiting = (0..items.len()).filter(|index| stall.waits_on_purpose(*index));
        for root in roots.into_iter().chain(waiting).chain(left_to_kubernetes(items, &plan.family)) {
            spared.spare_with_dependents(root);
        }
        spared
    }

    pub fn contains(&self, index: usize) -> bool {
        self.is_kept[index]
    }

    /// Whether it owns an operator that runs, or a workload that runs behind a Service.
    pub fn owns_essential(&self, index: usize) -> bool {
        let owned = self.stall.plan.family.descendants(index);
        owned.into_iter().any(|owned| self.is_essential[owned] && is_running(&self.items[owned]))
    }

    /// Whether it is a Service in front of a workload that is spared.
    pub fn is_in_front(&self, index: usize) -> bool {
        let selector = &self.items[index].details.selector;
        !selector.is_empty() && self.pods().any(|pods| selects(selector, pods))
    }

    fn spare_where(&mut self, test: impl Fn(&Item) -> bool) {
        for (index, item) in self.items.iter().enumerate() {
            self.is_kept[index] |= test(item);
        }
    }

    fn spare_with_dependents(&mut self, root: usize) {
        for index in self.stall.plan.family.descendants(root).into_iter().chain([root]) {
            self.is_kept[index] = true;
        }
    }

    /// A Pod stands for its whole Deployment, since some labels are put only on Pods.
    fn spare_essential(&mut self, test: impl Fn(&Pods) -> bool) {
        let (items, family) = (self.items, &self.stall.plan.family);
        let matching = (0..items.len()).filter(|index| items[*index].details.pods.as_deref().is_some_and(&test));
        let with_owners = matching.flat_map(|index| family.ancestors(index).into_iter().chain([index]));
        for index in with_owners.filter(|index| is_workload(items[*index].kind())).collect::<BTreeSet<_>>() {
            self.is_essential[index] = true;
            self.is_kept[index] = true;
            for owned in family.descendants(index).into_iter().filter(|owned| !items[*owned].resource.is_custom()) {
                self.is_kept[owned] = true;
            }
        }
    }

    fn pods(&self) -> impl Iterator<Item = &'a Pods> {
        let spared = self.items.iter().zip(&self.is_kept).filter(|(_, is_kept)| **is_kept);
        spared.filter_map(|(item, _)| item.details.pods.as_deref())
    }

    fn essential_pods(&self) -> impl Iterator<Item = &'a Pods> {
        let essential = self.items.iter().zip(&self.is_essential).filter(|(_, is_essential)| **is_essential);
        essential.filter_map(|(item, _)| item.details.pods.as_deref())
    }

    fn spare_claims(&mut self) {
        let mounting: Vec<&Pods> = self.pods().collect();
        self.spare_where(|item| is_claim(item) && mounting.iter().any(|pods| pods.mount(&item.meta.name)));
    }
}

fn are_installed_together(one: &Pods, other: &Pods) -> bool {
    let agree = |key: &str| one.labels.get(key).is_some_and(|value| other.labels.get(key) == Some(value));
    agree(keys::INSTANCE) || agree("app.kubernetes.io/part-of")
}

fn selects(selector: &Labels, pods: &Pods) -> bool {
    !selector.is_empty() && selector.iter().all(|(key, value)| pods.labels.get(key) == Some(value))
}

pub fn is_claim(item: &Item) -> bool {
    item.kind().is("", "PersistentVolumeClaim")
}

pub fn is_running(item: &Item) -> bool {
    item.details.pods.as_ref().is_some_and(|pods| pods.is_running)
}
