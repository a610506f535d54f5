//! A process's CPU time, from Linux's /proc.

use std::{collections::HashMap, ffi::OsString, fs};

/// Those of a process's threads whose names begin in this way.
#[derive(Clone, Copy)]
pub struct Threads {
    pub pid: u32,
    pub prefix: &'static str,
}

/// Counts the nanoseconds that the scheduler gives to some threads, in user and kernel mode.
pub struct CpuClock {
    threads: Threads,
    start: HashMap<OsString, u64>,
}

impl CpuClock {
    pub fn start(threads: Threads) -> Self {
        Self { threads, start: threads.nanoseconds() }
    }

    pub fn microseconds(&self) -> f64 {
        let since = |(thread, now): (_, u64)| now.saturating_sub(self.start.get(&thread).copied().unwrap_or(0));
        self.threads.nanoseconds().into_iter().map(since).sum::<u64>() as f64 / 1e3
    }
}

impl Threads {
    pub fn all(pid: u32) -> Self {
        Self { pid, prefix: "" }
    }

    fn nanoseconds(self) -> HashMap<OsString, u64> {
        let Self { pid, prefix } = self;
        let read = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("comm")).ok().filter(|name| name.starts_with(prefix))?;
            let statistics = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            Some((thread.file_name(), statistics.split(' ').next()?.parse().ok()?))
        };
        let threads: HashMap<_, _> =
            fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter_map(read).collect();
        assert!(!threads.is_empty(), "this kernel has no /proc/PID/schedstat");
        threads
    }
}
