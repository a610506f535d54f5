//! Whether a Helm release exists, according to its records.

use std::collections::BTreeMap;

use super::OwnerState;
use crate::api::Meta;

pub const RECORD_SELECTOR: &str = "owner=helm";

/// No single record is a safe owner: old ones are pruned, and `--keep-history` sets `uninstalled` only on the newest.
pub fn release(name: &str, records: &[Meta], with_history: bool) -> OwnerState {
    let versions: Option<Vec<(u64, bool)>> =
        records.iter().map(|record| Some((version(record)?, is_live(record)))).collect();
    match versions.map(|versions| versions.into_iter().max()) {
        None => OwnerState::unknown(&format_args!("a record of Helm release {name} has no numeric version")),
        Some(Some((_, true))) => OwnerState::present(&format!("Helm release {name}")),
        Some(Some(_)) if with_history => OwnerState::present(&format!("the history of Helm release {name}")),
        Some(_) => OwnerState::Absent,
    }
}

pub fn is_live(record: &Meta) -> bool {
    record.label("status") != Some("uninstalled")
}

fn version(record: &Meta) -> Option<u64> {
    record.label("version")?.parse().ok()
}

/// The newest record of each release, by namespace and name.
#[derive(Default)]
pub struct NewestRecords(BTreeMap<(String, String), Meta>);

impl NewestRecords {
    pub fn note(&mut self, record: Meta) {
        let Some(name) = record.label("name") else { return };
        let release = (record.namespace.clone(), name.to_owned());
        if self.0.get(&release).is_none_or(|newest| version(newest) < version(&record)) {
            self.0.insert(release, record);
        }
    }

    pub fn into_records(self) -> impl Iterator<Item = Meta> {
        self.0.into_values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    #[test]
    fn the_highest_version_decides() {
        for (records, expected) in [
            (vec![], "absent"),
            (vec![("1", "pending-install")], "present"),
            (vec![("1", "uninstalling")], "present"),
            (vec![("9", "superseded"), ("10", "uninstalled")], "absent"),
            (vec![("10", "deployed"), ("9", "uninstalled")], "present"),
            (vec![("1", "uninstalled"), ("two", "deployed")], "unknown"),
        ] {
            let record = |(version, status)| parse(&format!("{{labels: {{version: '{version}', status: {status}}}}}"));
            let metas: Vec<Meta> = records.iter().copied().map(record).collect();
            assert_eq!(release("r", &metas, false).word(), expected, "{records:?}");
            assert_eq!(release("r", &metas, true) == OwnerState::Absent, records.is_empty(), "{records:?}");
        }
    }
}
