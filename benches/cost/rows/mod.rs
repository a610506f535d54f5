//! The measurements. Each group starts its own cluster, and checks every answer that it times.

mod audit;
mod crowd;
mod deletes;
mod drain;
mod empty;
mod growth;
mod holds;
mod idle;
mod large;
mod latency;
mod release;
mod reviews;
mod rules;
mod secrets;
mod used_by;

use crate::{Options, report::Row};

type Measure = fn(&Options) -> Vec<Row>;

/// In the order of the table, with the slow ones last.
pub const GROUPS: [(&str, Measure); 18] = [
    ("reviews", reviews::measure),
    ("latency", latency::measure),
    ("rules", rules::measure),
    ("deletes", deletes::measure),
    ("uninstall", deletes::measure_uninstall),
    ("prune", deletes::measure_prune),
    ("empty", empty::measure),
    ("drain", drain::measure),
    ("growth", growth::measure),
    ("holds", holds::measure),
    ("release", release::measure),
    ("large", large::measure),
    ("used-by", used_by::measure),
    ("audit", audit::measure),
    ("secrets-10k", secrets::ten_thousand),
    ("secrets-100k", secrets::hundred_thousand),
    ("secrets-unmatched", secrets::unmatched),
    ("crowd", crowd::measure),
];
