//! What a run leaves on the machine, and the watchdog that clears it away.

use std::{
    env, fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{self, Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

const KEEP_LOGS_FOR: Duration = Duration::from_hours(6);

/// Standard input is a pipe from this process, which the kernel closes however the process ends.
/// The second `rm` takes what a dying child was still writing.
const WATCHDOG: &str = r#"read -r _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;

struct Sandbox {
    scratch: PathBuf,
    /// Leads the process group that every child joins as it is spawned, so that none is missed.
    leader: Child,
    _watchdog: Child,
}

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| {
    let scratch = tempfile::Builder::new().prefix("orderly-test-").tempdir().unwrap().keep();
    let leader = shell("read -r _").spawn().unwrap();
    let watchdog = shell(WATCHDOG).arg(leader.id().to_string()).arg(&scratch).spawn().unwrap();
    Sandbox { scratch, leader, _watchdog: watchdog }
});

static LOGS: LazyLock<PathBuf> = LazyLock::new(|| {
    // The executable is target/PROFILE/{deps,examples}/NAME.
    let root = env::current_exe().unwrap().ancestors().nth(3).unwrap().join("e2e-logs");
    for run in fs::read_dir(&root).into_iter().flatten().flatten() {
        let modified = run.metadata().and_then(|metadata| metadata.modified());
        if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEEP_LOGS_FOR)) {
            fs::remove_dir_all(run.path()).ok();
        }
    }
    let started = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    root.join(format!("{started}-{}", process::id()))
});

/// A shell in a group of its own, where Ctrl-C does not reach it.
fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "watchdog"]).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// The process group that is killed when this process ends.
pub fn process_group() -> i32 {
    SANDBOX.leader.id().cast_signed()
}

/// `prefix-N`, different at each call. The fixed width keeps one name from containing another.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A new, empty folder that goes when this process ends.
pub fn scratch_dir() -> PathBuf {
    let dir = SANDBOX.scratch.join(unique("dir"));
    fs::create_dir(&dir).unwrap();
    dir
}

/// Writes a file in a new scratch folder, and returns its path, ready for a command line.
pub fn scratch_file(name: &str, content: impl AsRef<[u8]>) -> String {
    let path = scratch_dir().join(name);
    fs::write(&path, content).unwrap();
    path.display().to_string()
}

/// A new folder for logs, which outlives this process.
pub fn log_dir(name: &str) -> PathBuf {
    let dir = LOGS.join(unique(&name.replace("::", ".")));
    fs::create_dir_all(&dir).unwrap();
    dir
}

/// The absolute path of a file of this repository.
pub fn repository(path: &str) -> String {
    // This crate is tests/kit.
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path).display().to_string()
}
