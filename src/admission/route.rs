//! Where a webhook is served, and how its reviews are treated.

#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub path: &'static str,
    /// How long the API server waits for an answer. It allows at most 30.
    pub timeout_seconds: u64,
    /// The handler has side effects, so a secret must follow the path, and the caller must be the API server.
    pub is_secret: bool,
    /// The handler tells which callers are the API server, so it serves unknown ones.
    pub is_probe: bool,
    /// The handler takes objects as `Value`s, which need far more memory than their metadata.
    pub is_untyped: bool,
    pub on_error: OnError,
}

/// The answer when a handler fails, panics or runs out of time.
#[derive(Clone, Copy, Debug)]
pub enum OnError {
    /// An HTTP error, so that the webhook's `failurePolicy` decides.
    FailurePolicy,
    /// A refusal with 429, which client-go retries by itself.
    Retry,
    /// A refusal with 409, which a controller queues again without waiting.
    Conflict,
}

impl Route {
    pub const fn new(path: &'static str) -> Self {
        Self {
            path,
            timeout_seconds: 5,
            is_secret: false,
            is_probe: false,
            is_untyped: false,
            on_error: OnError::FailurePolicy,
        }
    }

    /// A label for metrics.
    pub fn name(self) -> &'static str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}
