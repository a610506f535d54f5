//! What the API server calls Orderly for. The webhook serves these, and the leader registers them.

/// What `Route::Probe` refuses a dry run with.
pub const PROBE_ANSWER: &str = "Orderly received its probe";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Own,
    Forget,
    Enforce,
    LastCheck,
    Check,
    Stamp,
    Protect,
    Delete,
    Latch,
    Label,
    Create,
    Finalize,
    Probe,
}

impl Route {
    pub const ALL: [Self; 13] = [
        Self::Own,
        Self::Forget,
        Self::Enforce,
        Self::LastCheck,
        Self::Check,
        Self::Stamp,
        Self::Protect,
        Self::Delete,
        Self::Latch,
        Self::Label,
        Self::Create,
        Self::Finalize,
        Self::Probe,
    ];

    /// Whether the secret follows its path. These routes have side effects, so only the API server may call them.
    pub fn is_secret(self) -> bool {
        matches!(self, Self::Delete | Self::LastCheck)
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Own => "/own",
            Self::Forget => "/forget",
            Self::Enforce => "/enforce",
            Self::LastCheck => "/last-check",
            Self::Check => "/check",
            Self::Stamp => "/teardowns/stamp",
            Self::Protect => "/teardowns/protect",
            Self::Delete => "/namespaces/delete",
            Self::Latch => "/namespaces/latch",
            Self::Label => "/namespaces/label",
            Self::Create => "/namespaces/create",
            Self::Finalize => "/namespaces/finalize",
            Self::Probe => "/probe",
        }
    }

    pub fn name(self) -> &'static str {
        self.path().rsplit('/').next().unwrap_or_default()
    }

    /// How long the API server waits. A namespace DELETE gets the most that it allows.
    pub fn timeout_seconds(self) -> u64 {
        match self {
            Self::Delete => 30,
            Self::Latch | Self::Finalize => 10,
            _ => 5,
        }
    }
}
