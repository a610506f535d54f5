//! Structured logs on standard error.

use std::io::IsTerminal;

use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use super::options::{LogFormat, Options};

pub fn init(options: &Options) {
    let layer = fmt::layer().with_writer(std::io::stderr).with_target(false);
    let has_colour =
        std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let layer = match options.log_format {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        LogFormat::Text => layer.with_ansi(has_colour).boxed(),
    };
    // Only Orderly's own lines, at any level: its libraries log whole responses and URLs, and so Secrets and the secret path.
    let own_lines = Targets::new().with_target(env!("CARGO_CRATE_NAME"), options.log_level);
    let _ = tracing_subscriber::registry().with(layer).with(own_lines).try_init();
    // For the same reason, a panic's message is left out.
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = panic.location().map(ToString::to_string), "panicked")));
}
