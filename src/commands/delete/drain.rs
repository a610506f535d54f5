//! What the two forms of `orderly delete` share: the deadline, the progress bar, and the DELETEs themselves.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use indicatif::ProgressBar;

use super::{Args, Receipt};
use crate::api::{Item, Meta, Phase, Propagation, Teardown, TeardownStatus};
use crate::commands::common::named::unstored;
use crate::commands::common::output::{Page, confirm, progress};
use crate::commands::plan::Outline;
use crate::commands::status::text::write_entry;
use crate::drain::decide::step::record;
use crate::drain::decide::webhooks;
use crate::drain::driver::{Driver, Progress};
use crate::drain::obstacle::{Deleter, undeletable};
use crate::drain::subject::{Members, Subject};
use crate::drain::{Reader, rehearsal};
use crate::k8s::{Cluster, Deletion};
use crate::util::text::{printable, some_of};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Drain<'a> {
    pub cluster: &'a Cluster,
    pub reader: &'a Reader,
    pub propagation: Propagation,
    timeout: Duration,
    started: Instant,
    bar: ProgressBar,
    receipt: Receipt,
}

impl<'a> Drain<'a> {
    pub fn new(reader: &'a Reader, propagation: Propagation, timeout: Duration) -> Self {
        let (started, bar, receipt) = (Instant::now(), ProgressBar::hidden(), Receipt::default());
        Self { cluster: &reader.cluster, reader, propagation, timeout, started, bar, receipt }
    }

    /// Shows the plan, and asks. False for a dry run.
    pub fn begin(&mut self, outline: &Outline, args: &Args) -> Result<bool> {
        if let Some(why) = outline.protection() {
            bail!("nothing was deleted: {why}");
        } else if args.dry_run {
            return args.output.show(outline).map(|()| false);
        }
        confirm(&Page::of(outline), args.yes)?;
        (self.started, self.bar) = (Instant::now(), progress(0));
        Ok(true)
    }

    /// Fails if the caller may not delete one of these, so that a drain does not stop half way.
    pub async fn check_rights(&self, items: impl Iterator<Item = &Item>) -> Result<()> {
        let mut undeletable =
            undeletable(self.cluster, Deleter::Caller, items.map(|item| (item, false)).collect()).await?;
        undeletable.next().await.map_or(Ok(()), |(_, why)| bail!("nothing was deleted: {why}"))
    }

    /// Fails if another webhook would deny the DELETE of a Namespace or a CRD, whose contents go before it is sent.
    pub async fn check_admission(&self, item: &Item) -> Result<()> {
        let validating = match rehearsal::validating(self.cluster).await {
            // A dry run is all that such a caller has.
            Err(error) if error.is_forbidden() => return Ok(()),
            validating => validating?,
        };
        match webhooks::first_matching(&validating, &item.resource, &item.meta, None) {
            Some(_) if rehearsal::is_guarded(&validating) => {
                let deletion = Deletion::of(&item.resource, &item.meta, self.propagation);
                let rehearsed = rehearsal::rehearse(self.cluster, deletion, &self.cluster.user().await?).await;
                rehearsed.with_context(|| format!("nothing was deleted: a rehearsal of the DELETE of {item} failed"))
            }
            None | Some(webhooks::UNSEEN) => Ok(()),
            Some(name) => bail!(
                "nothing was deleted: admission webhook {} may refuse to let {item} go, and only Orderly's server can find that out first. To drain what is in it all the same, list those objects for: orderly delete -f",
                printable(name)
            ),
        }
    }

    pub fn record(&self, namespace: &Meta) -> Teardown {
        let mut record = unstored(namespace);
        record.spec.propagation_policy = Some(self.propagation);
        record
    }

    /// Drains the namespace, and then deletes it.
    pub async fn delete_namespace(&mut self, namespace: &Item) -> Result<()> {
        self.run(Subject::Namespace, self.record(&namespace.meta)).await?;
        self.delete(namespace).await
    }

    /// Takes steps until the drain has ended. The driver then has what is left.
    pub async fn run(&mut self, subject: Subject, record: Teardown) -> Result<Driver> {
        let (mut driver, mut progress) = (Driver::new(self.reader.clone(), subject, record, None), Progress::default());
        loop {
            let before = driver.record().status.clone().unwrap_or_default();
            progress = Box::pin(driver.step())
                .await?
                .unwrap_or(Progress { findings: progress.findings, ..Progress::default() });
            for namespace in &progress.namespaces {
                Box::pin(self.delete_namespace(namespace)).await?;
            }
            let (record, status) = (driver.record(), driver.record().status.clone().unwrap_or_default());
            let is_gone =
                driver.last().is_some_and(|it| matches!(it.members, Members::Namespace(_)) && !it.is_active());
            if is_gone || record.is_closed() {
                let name = &record.spec.namespace.name;
                bail!("somebody else deleted namespace {name} meanwhile. See: orderly status {name}");
            } else if record.is_released() {
                self.receipt.drained.extend(record::deletions(&status));
                self.receipt.unfinished += status.unfinished;
                return Ok(driver);
            }
            let is_overdue = self.started.elapsed() > self.timeout;
            if is_overdue && let Some(findings) = Box::pin(driver.diagnose()).await {
                progress.findings = findings;
            }
            self.show(&before, &status, &progress, is_overdue)?;
            driver.wait().await;
        }
    }

    /// Fails once the deadline has passed.
    fn show(
        &self,
        before: &TeardownStatus,
        status: &TeardownStatus,
        progress: &Progress,
        is_overdue: bool,
    ) -> Result<()> {
        let (Progress { findings, widened, .. }, mut page) = (progress, Page::default());
        if !widened.is_empty() {
            page.line(format!("No progress, so also deleting {}", some_of(widened, 5, widened.len())));
        }
        if is_overdue || (status.phase == Phase::Blocked && status.blocked_resources != before.blocked_resources) {
            page.line("Waiting for:");
            findings.iter().take(10).for_each(|finding| write_entry(&finding.entry, &mut page));
        } else if self.bar.is_hidden() && status.message != before.message {
            page.line(&status.message);
        }
        self.bar.suspend(|| eprint!("{}", page.0));
        if is_overdue {
            bail!(
                "the cleanup did not end in time. All that it needs was left, so mend the cause and run this again. \
                 To give up on a cleanup: orderly abandon TYPE/NAME"
            );
        }
        let total = self.bar.length().unwrap_or_default().max(status.remaining.into());
        self.bar.set_length(total);
        self.bar.set_position(total - u64::from(status.remaining));
        self.bar.set_message(printable(&status.message));
        Ok(())
    }

    /// Deletes one of the objects that are left. A server may hold that, so it is repeated until the deadline.
    pub async fn delete(&mut self, item: &Item) -> Result<()> {
        loop {
            match self.cluster.delete(Deletion::of(&item.resource, &item.meta, self.propagation)).await {
                Err(error) if error.code() == Some(429) && self.started.elapsed() < self.timeout => {
                    self.bar.set_message(printable(&error.to_string()));
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                // It has gone already, with its owner or its namespace.
                Err(error) if error.is_stale_write() => break,
                result => break result.with_context(|| format!("{item} was not deleted"))?,
            }
        }
        self.receipt.deleted.push(item.to_string());
        Ok(())
    }

    pub fn end(self, not_found: Vec<String>) -> Receipt {
        self.bar.finish_and_clear();
        Receipt { not_found, ..self.receipt }
    }
}
