//! Certificates from files, such as a Secret that cert-manager keeps.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::watch;

use super::serving_cert::ServingCert;
use crate::runtime::tasks;

/// Polled, because the kubelet swaps a symlink, which file watches miss.
const POLL: Duration = Duration::from_secs(1);

/// The certificate, the key and the CA.
type Paths = [PathBuf; 3];

pub fn start(paths: Paths, host: String) -> anyhow::Result<watch::Receiver<ServingCert>> {
    let mut loaded = read(&paths)?;
    let (sender, certs) = watch::channel(ServingCert::parse(&loaded[0], &loaded[1], &loaded[2], &host)?);
    tasks::spawn("certificate files", async move {
        let mut complaint = String::new();
        loop {
            tokio::time::sleep(POLL).await;
            let reload = read(&paths).and_then(|contents| {
                if contents != loaded {
                    sender.send_replace(ServingCert::parse(&contents[0], &contents[1], &contents[2], &host)?);
                    loaded = contents;
                }
                Ok(())
            });
            let error = reload.err().map(|error| format!("{error:#}")).unwrap_or_default();
            if std::mem::replace(&mut complaint, error.clone()) != error && !error.is_empty() {
                tracing::error!(error, "the certificate files cannot be used; the old pair stays in use");
            }
        }
    });
    Ok(certs)
}

fn read(paths: &Paths) -> anyhow::Result<Vec<Vec<u8>>> {
    paths.iter().map(|path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))).collect()
}
