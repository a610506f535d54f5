//! A deletion that has not ended, as `status -A` and `audit` show it.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::located::ObjectId;
use super::output::Page;
use crate::api::Meta;
use crate::util::duration;

#[derive(Clone, Copy, clap::Args)]
pub struct StuckAfter {
    /// How long a deletion must have waited to count as stuck
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse)]
    stuck_after: Duration,
}

impl StuckAfter {
    pub fn has_passed(self, since: Timestamp) -> bool {
        duration::after(since, self.stuck_after) <= Timestamp::now()
    }

    pub fn covers(self, object: &Meta) -> bool {
        object.deletion_timestamp.is_some_and(|since| self.has_passed(since))
    }
}

#[derive(Serialize)]
pub struct Waiting {
    /// A Helm release has the kind `Release`, and no API version.
    #[serde(flatten)]
    pub object: ObjectId,
    /// `Draining`, `Blocked`, `Cancelled`, `Terminating` or `Held`.
    pub state: String,
    pub stuck: bool,
    pub since: Option<Timestamp>,
    pub finalizers: Vec<String>,
    pub why: String,
    /// The command that says more.
    pub next: String,
}

impl Waiting {
    pub fn age(&self) -> String {
        self.since.map(|since| duration::age(since, Timestamp::now())).unwrap_or_default()
    }

    pub fn cause(&self) -> String {
        if self.finalizers.is_empty() {
            self.why.clone()
        } else {
            format!("{}: {}", self.finalizers.join(", "), self.why)
        }
    }

    pub fn table(all: &[Self], page: &mut Page) {
        let row =
            |row: &Self| [row.object.namespace.clone(), row.object.label(), row.state.clone(), row.age(), row.cause()];
        page.table(["NAMESPACE", "OBJECT", "STATE", "AGE", "WHY"], all.iter().map(row));
        if let Some(first) = all.first() {
            page.section(format!("For more on one of them: {}", first.next));
        }
    }
}
