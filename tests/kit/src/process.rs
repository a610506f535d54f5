//! Child processes that never outlive their test.

use std::{
    ffi::OsStr,
    fmt,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;

use crate::{
    sandbox::{self, scratch_dir, scratch_file},
    wait::{Outcome, eventually, eventually_within, secs},
};

/// Longer than kubectl keeps retrying a held deletion.
const LONGEST_RUN: Duration = secs(360);

/// Splits at white space, except between single quotes.
pub fn words(line: &str) -> Vec<String> {
    let mut quoted = false;
    let is_gap = |c: char| {
        quoted ^= c == '\'';
        c.is_whitespace() && !quoted
    };
    line.split(is_gap).filter(|word| !word.is_empty()).map(|word| word.replace('\'', "")).collect()
}

/// A command that has not started yet.
#[must_use = "nothing runs until `ok`, `fails`, `json`, `output` or `spawn` is called"]
pub struct Run {
    command: Command,
    log: Option<PathBuf>,
}

impl Run {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.stdin(Stdio::null()).process_group(sandbox::process_group());
        Self { command, log: None }
    }

    /// Adds arguments, split at white space except between single quotes.
    pub fn line(self, line: impl AsRef<str>) -> Self {
        self.args(words(line.as_ref()))
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(key, value);
        self
    }

    pub fn env_remove(mut self, key: &str) -> Self {
        self.command.env_remove(key);
        self
    }

    /// Drops the user's environment but for `PATH`: no kubeconfig, proxy or token of theirs applies.
    pub fn isolated(mut self) -> Self {
        self.command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        self.env("HOME", scratch_dir())
    }

    pub fn dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        self.command.stdin(File::open(scratch_file("stdin", input)).unwrap());
        self
    }

    /// Appends both output streams to this file.
    pub fn log_to(mut self, file: PathBuf) -> Self {
        self.log = Some(file);
        self
    }

    /// Starts it in the background.
    #[track_caller]
    pub fn spawn(mut self) -> Process {
        let [stdout, stderr] = if let Some(log) = self.log {
            [log.clone(), log]
        } else {
            let dir = scratch_dir();
            [dir.join("stdout"), dir.join("stderr")]
        };
        let open = |path| File::options().create(true).append(true).open(path).unwrap();
        let words = [self.command.get_program()].into_iter().chain(self.command.get_args());
        let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        match self.command.stdout(open(&stdout)).stderr(open(&stderr)).spawn() {
            Ok(child) => Process { child: Mutex::new(child), line, stdout, stderr },
            Err(error) => panic!("cannot start {line}: {error}"),
        }
    }

    /// Runs it to its end, whatever the exit code.
    #[track_caller]
    pub fn output(self) -> Output {
        self.spawn().wait()
    }

    /// Asserts exit code 0, and returns standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        self.output().ok()
    }

    /// Asserts exit code 0, and parses standard output.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts this exit code, and this text on either stream.
    #[track_caller]
    pub fn fails(self, code: i32, text: &str) -> Output {
        self.output().fails(code, text)
    }
}

/// A running process, killed when dropped.
#[must_use = "the process is killed when this is dropped"]
pub struct Process {
    child: Mutex<Child>,
    line: String,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        // Once reaped, its ID may belong to another process.
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        child.kill().ok();
        child.wait().ok();
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    #[track_caller]
    pub fn wait(&self) -> Output {
        let status = eventually_within(LONGEST_RUN, &format!("{} ends", self.line), || self.status());
        Output { line: self.line.clone(), code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Like `wait`, with no polling and no time limit, so that a benchmark can time it.
    pub fn join(&self) -> Output {
        self.child.lock().wait().unwrap();
        self.wait()
    }

    /// Like `eventually`, but fails at once, with the end of the log, if the process exits.
    #[track_caller]
    pub fn wait_until<O: Outcome>(&self, what: &str, mut condition: impl FnMut() -> O) -> O::Value {
        eventually(&format!("{what} (see {})", self.stderr.display()), || {
            if let Some(status) = self.status() {
                let log = self.stderr();
                let lines: Vec<_> = log.lines().collect();
                let tail = lines[lines.len().saturating_sub(20)..].join("\n");
                panic!("{} ended early, {status}:\n{tail}", self.line);
            }
            condition()
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}

/// What a finished process left. Displays in full, for assertion messages.
pub struct Output {
    line: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.code == Some(0), "{self}");
        self.stdout
    }

    #[track_caller]
    pub fn fails(self, code: i32, text: &str) -> Self {
        assert!(self.code == Some(code) && self.says(text), "expected exit code {code} and {text:?} from {self}");
        self
    }

    /// Whether either stream holds this text.
    pub fn says(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, code, stdout, stderr } = self;
        write!(f, "{line}\nexit code: {code:?}\n{stdout}{stderr}")
    }
}
