//! Where a package comes from: a named folder, `PATH`, the cache, conda-forge or its own releases.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use regex::Regex;

use super::{
    super::process::Run,
    packages::{Package, Program},
};

pub struct Sources {
    pub folder: Option<PathBuf>,
    pub path: Vec<PathBuf>,
    pub cache: PathBuf,
    pub show_progress: bool,
}

impl Sources {
    pub fn from_env() -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        Self {
            folder: variable("ORDERLY_TEST_BIN"),
            path: env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
            cache: cache.unwrap_or_else(env::temp_dir).join("orderly/tools"),
            show_progress: true,
        }
    }

    /// The path of each of the package's programs.
    pub fn provide(&self, package: &Package) -> Result<Vec<PathBuf>> {
        if let Some(folder) = &self.folder {
            ensure!(folder.is_dir(), "ORDERLY_TEST_BIN names {}, which is not a folder", folder.display());
        }
        let fitting =
            |paths: &Vec<PathBuf>| package.programs.iter().zip(paths).all(|(program, path)| fits(program, path));
        find_all(package, self.folder.as_slice())
            .filter(|paths| !package.chosen || fitting(paths))
            .or_else(|| find_all(package, &self.path).filter(fitting))
            .map_or_else(|| self.cached(package), Ok)
            .with_context(|| advice(package))
    }

    fn cached(&self, package: &Package) -> Result<Vec<PathBuf>> {
        let installed = |prefix: &Path| find_all(package, &[prefix.join("bin")]);
        let is_intact = |prefix: &Path| installed(prefix).is_some();
        let prefix = self.install_once(&package.name, is_intact, |prefix| self.install(package, prefix))?;
        installed(&prefix).context("the installation lacks a program")
    }

    /// A folder of the cache, filled by the first process that asks for it.
    pub(super) fn install_once(
        &self,
        name: &str,
        is_intact: impl FnOnce(&Path) -> bool,
        install: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        fs::create_dir_all(&self.cache)?;
        let lock = File::create(self.cache.join(format!("{name}.lock")))?;
        lock.lock()?;
        let prefix = self.cache.join(name);
        let complete = prefix.join("complete");
        if !complete.exists() || !is_intact(&prefix) {
            fs::remove_dir_all(&prefix).ok();
            let message = format!("Installing {name} into {}", self.cache.display());
            let _progress = self.show_progress.then(|| progress(message));
            install(&prefix)?;
            File::create(complete)?;
        }
        Ok(prefix)
    }

    /// The command that installs from conda-forge, to which the packages must be added.
    pub(super) fn conda_create(&self, prefix: &Path) -> Option<Run> {
        let conda = ["micromamba", "mamba", "conda"].iter().find_map(|name| find(name, &self.path))?;
        Some(Run::new(conda).line("create --yes --override-channels --channel conda-forge --prefix").arg(prefix))
    }

    fn install(&self, package: &Package, prefix: &Path) -> Result<()> {
        if let Some(create) = self.conda_create(prefix) {
            return complete(create.args(&package.conda));
        }
        let curl = find("curl", &self.path).context("there is no micromamba, mamba, conda or curl")?;
        let bin = prefix.join("bin");
        fs::create_dir_all(&bin)?;
        package.programs.iter().try_for_each(|program| program.download.fetch(&curl, &bin.join(program.name)))
    }
}

/// Runs an installer to its end, with no time limit, since the network may be slow.
pub fn complete(run: Run) -> Result<()> {
    let process = run.spawn();
    while process.is_running() {
        thread::sleep(Duration::from_millis(20));
    }
    let output = process.wait();
    ensure!(output.code == Some(0), "{output}");
    Ok(())
}

pub fn find(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let is_executable =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    std::path::absolute(folders.iter().map(|folder| folder.join(name)).find(is_executable)?).ok()
}

fn find_all(package: &Package, folders: &[PathBuf]) -> Option<Vec<PathBuf>> {
    package.programs.iter().map(|program| find(program.name, folders)).collect()
}

fn fits(program: &Program, path: &Path) -> bool {
    let printed = Run::new(path).isolated().line(program.version_args).output().stdout;
    let version = Regex::new(r"\d+\.\d+\.\d+").unwrap().find(&printed);
    version.is_some_and(|version| version.as_str().starts_with(&format!("{}.", program.series)))
}

/// A spinner on a terminal, else one line. Neither goes through the test runner's capture.
fn progress(message: String) -> ProgressBar {
    let spinner = ProgressBar::new_spinner();
    if spinner.is_hidden() {
        writeln!(io::stderr(), "{message}").ok();
    }
    spinner.set_message(message);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

fn advice(package: &Package) -> String {
    let programs: Vec<_> =
        package.programs.iter().map(|program| format!("{} {}.x", program.name, program.series)).collect();
    format!(
        "cannot get {}. Install micromamba, or put {} on PATH or in a folder named by ORDERLY_TEST_BIN",
        package.name,
        programs.join(", ")
    )
}
