//! Which namespaces Orderly tears down.

use crate::api::Meta;
use crate::api::keys::{self, is_permanent};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TeardownMode {
    /// Drain every namespace that is not exempt
    All,
    /// Drain only namespaces labelled orderly.dev/teardown=enabled or required
    OptIn,
    /// Drain nothing, and warn of what would have been drained
    Observe,
    /// Take no part in deleting namespaces
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    Drain,
    Warn,
    Ignore,
}

pub fn requires_drain(namespace: &Meta) -> bool {
    namespace.label(keys::TEARDOWN) == Some("required")
}

/// Whether the namespace is draining or Terminating.
pub fn is_going(namespace: &Meta) -> bool {
    namespace.is_deleting() || namespace.label(keys::DRAINING) == Some("true")
}

impl TeardownMode {
    pub fn drains(self) -> bool {
        matches!(self, Self::All | Self::OptIn)
    }

    pub fn treatment(self, namespace: &Meta, own_namespace: &str) -> Treatment {
        if is_permanent(&namespace.name) { Treatment::Ignore } else { self.treatment_within(namespace, own_namespace) }
    }

    /// For uninstalls. `default` and `kube-system` cannot be deleted, but what is in them can.
    pub fn treatment_within(self, namespace: &Meta, own_namespace: &str) -> Treatment {
        match (self, namespace.label(keys::TEARDOWN)) {
            _ if namespace.name == own_namespace => Treatment::Ignore,
            (_, Some("skip")) | (Self::Off, _) => Treatment::Ignore,
            (Self::Observe, _) => Treatment::Warn,
            (Self::All, _) | (Self::OptIn, Some("enabled" | "required")) => Treatment::Drain,
            (Self::OptIn, _) => Treatment::Ignore,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    #[test]
    fn labels_and_mode_choose_the_treatment() {
        use Treatment::{Drain, Ignore, Warn};
        for (name, label, expected) in [
            ("team", "", [Drain, Ignore, Warn, Ignore]),
            ("team", "enabled", [Drain, Drain, Warn, Ignore]),
            ("team", "skip", [Ignore; 4]),
            ("kube-node-lease", "enabled", [Ignore; 4]),
            ("own", "enabled", [Ignore; 4]),
        ] {
            let namespace = parse(&format!("{{name: {name}, labels: {{orderly.dev/teardown: '{label}'}}}}"));
            let found = [TeardownMode::All, TeardownMode::OptIn, TeardownMode::Observe, TeardownMode::Off]
                .map(|mode| mode.treatment(&namespace, "own"));
            assert_eq!(found, expected, "{name} {label}");
        }
    }
}
