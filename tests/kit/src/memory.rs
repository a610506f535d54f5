//! A process's memory, from Linux's /proc.

use std::fs;

/// Resident megabytes (10^6 bytes).
#[derive(Clone, Copy)]
pub struct Memory {
    /// The most ever, the executable's pages included.
    pub peak: f64,
    /// The heap and the stacks, now.
    pub anonymous: f64,
}

impl Memory {
    pub fn of(pid: u32) -> Self {
        Self::if_running(pid).unwrap()
    }

    pub fn if_running(pid: u32) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let field = |name| {
            let kibibytes = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            Some(kibibytes?.parse::<f64>().unwrap() * 1024.0 / 1e6)
        };
        Some(Self { peak: field("VmHWM:")?, anonymous: field("RssAnon:")? })
    }
}
