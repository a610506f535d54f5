//! A program from its project's own releases, checked against the published SHA-256.

use std::{
    env,
    fmt::Write,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use ring::digest::{SHA256, digest};

use super::{
    super::{process::Run, sandbox::scratch_dir},
    install::{complete, find},
};

pub struct Download {
    /// The URL of the folder that holds both files.
    pub site: String,
    pub file: String,
    pub checksums: String,
    /// The program's path in `file`, if that is an archive.
    pub member: Option<String>,
}

impl Download {
    pub fn new(site: &str, file: &str, checksums: &str) -> Self {
        Self { site: site.into(), file: file.into(), checksums: checksums.into(), member: None }
    }

    pub fn member(self, path: &str) -> Self {
        Self { member: Some(path.into()), ..self }
    }

    pub fn sha256(content: &[u8]) -> String {
        digest(&SHA256, content).as_ref().iter().fold(String::new(), |mut hex, byte| {
            write!(hex, "{byte:02x}").unwrap();
            hex
        })
    }

    pub(super) fn fetch(&self, curl: &Path, destination: &Path) -> Result<()> {
        let Self { site, file, checksums, member } = self;
        let dir = scratch_dir();
        for name in [checksums, file] {
            let get =
                Run::new(curl).line("--fail --silent --show-error --location --connect-timeout 20 --noproxy 127.0.0.1");
            complete(get.arg("--output").arg(dir.join(name)).arg(format!("{site}/{name}")))?;
        }
        let published = fs::read_to_string(dir.join(checksums))?;
        let expected = checksum_of(file, &published).with_context(|| format!("{checksums} does not list {file}"))?;
        let actual = Self::sha256(&fs::read(dir.join(file))?);
        ensure!(actual == expected, "{site}/{file} has the checksum {actual}, not the published {expected}");
        if let Some(member) = member {
            let is_zip = Path::new(file).extension().is_some_and(|extension| extension == "zip");
            let (unpacker, flags) = if is_zip { ("unzip", "-q") } else { ("tar", "-xzf") };
            let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
            let unpacker = find(unpacker, &path).with_context(|| format!("unpacking {file} needs {unpacker}"))?;
            complete(Run::new(unpacker).args([flags, file, member]).dir(&dir))?;
        }
        fs::copy(dir.join(member.as_ref().unwrap_or(file)), destination)?;
        fs::set_permissions(destination, Permissions::from_mode(0o755))?;
        Ok(fs::remove_dir_all(dir)?)
    }
}

/// Reads `sha256sum` output, or a file that holds one bare checksum.
fn checksum_of<'a>(file: &str, published: &'a str) -> Option<&'a str> {
    published.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let checksum = words.next()?;
        words.next().is_none_or(|name| name.trim_start_matches('*') == file).then_some(checksum)
    })
}
