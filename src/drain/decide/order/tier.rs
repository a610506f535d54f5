//! The default order: what others may still need goes later.

use crate::api::GroupKind;
use crate::relations::Graph;
use crate::relations::finalizers::is_only_in_use;
use crate::relations::installers::is_part_of_installer;
use crate::relations::kinds::{is_credential, is_workload};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    #[default]
    Plain,
    OwnsSecrets,
    OwnsWorkloads,
    InUse,
    Installer,
    BuiltIn,
    Disk,
    RemovesNamespace,
    Credential,
}

impl Tier {
    pub fn of(index: usize, graph: &Graph<'_>) -> Self {
        let (item, owned) = (&graph[index], graph.descendants(index));
        let owns = |test: fn(&GroupKind) -> bool| owned.iter().any(|child| test(graph[*child].kind()));
        if is_credential(item.kind()) {
            Self::Credential
        } else if item.details.is_disk {
            Self::Disk
        } else if !item.resource.is_custom() {
            Self::BuiltIn
        } else if item.details.removes_own_namespace {
            Self::RemovesNamespace
        } else if is_part_of_installer(item.kind()) {
            Self::Installer
        } else if item.is_in_use() || is_only_in_use(&item.meta) {
            Self::InUse
        } else if owns(is_workload) {
            Self::OwnsWorkloads
        } else if owns(|kind| kind.is("", "Secret")) {
            Self::OwnsSecrets
        } else {
            Self::Plain
        }
    }

    pub fn why(self) -> &'static str {
        match self {
            Self::Plain => "a custom resource",
            Self::OwnsSecrets => "owns Secrets that others may need",
            Self::OwnsWorkloads => "owns workloads that others may need",
            Self::InUse => "its finalizer or a label says that it is in use",
            Self::Installer => "an installer, which may have installed an operator",
            Self::BuiltIn => "a built-in kind",
            Self::Disk => "its disk cannot be deleted without this namespace",
            Self::RemovesNamespace => "an installer that deletes this namespace too",
            Self::Credential => "credentials and configuration go last",
        }
    }
}
