//! Software that is more than one program: an interpreter with its libraries, or a program with its plug-ins.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{
    super::{process::Run, sandbox::scratch_file},
    download::Download,
    install::{Sources, complete},
};

/// It always comes from the cache, never from `PATH`, so that every version is the pinned one.
pub struct Environment {
    /// A program in its `bin` folder.
    pub program: &'static str,
    pub conda: &'static [&'static str],
    /// The text of a requirements file that lists every Python package, indirect ones too.
    pub requirements: Option<&'static str>,
}

impl Environment {
    /// Its folder, installed first if need be. Other pins give another folder.
    pub fn locate(&self) -> Result<PathBuf, String> {
        let pins = [self.conda, self.requirements.as_slice()].concat().join("\n");
        let name = format!("{}-{}", self.program, &Download::sha256(pins.as_bytes())[..12]);
        let sources = Sources::from_env();
        let is_intact = |prefix: &Path| prefix.join("bin").join(self.program).exists();
        let prefix = sources.install_once(&name, is_intact, |prefix| self.install(&sources, prefix));
        prefix.map_err(|error| format!("cannot get {}: {error:#}", self.conda.join(", ")))
    }

    fn install(&self, sources: &Sources, prefix: &Path) -> Result<()> {
        complete(sources.conda_create(prefix).context("install micromamba, mamba or conda")?.args(self.conda))?;
        let Some(requirements) = self.requirements else { return Ok(()) };
        // `-I` keeps pip from counting the user's own packages as installed.
        let pip = |line| Run::new(prefix.join("bin/python")).line("-I -m pip").line(line);
        let install = pip("install --no-deps --no-compile --only-binary=:all: --requirement");
        complete(install.arg(scratch_file("requirements.txt", requirements)))?;
        complete(pip("check"))
    }
}
