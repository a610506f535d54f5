//! What Orderly asks of the API server when there is nothing to do, by the API server's audit log.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
    thread,
};

use jiff::Timestamp;

use crate::{Options, report::Row, support::*};

/// Long enough to hold whatever happens once a minute.
const WINDOW: Duration = secs(65);

/// One line for each of Orderly's requests, as it arrives.
const POLICY: &str = "{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [ResponseStarted, ResponseComplete],
  rules: [{level: Metadata, userGroups: ['system:serviceaccounts:orderly-system']}]}";

pub struct AuditLog(PathBuf);

impl AuditLog {
    pub fn new() -> Self {
        Self(scratch_dir().join("audit.log"))
    }

    pub fn api_flags(&self) -> String {
        let (policy, log) = (scratch_file("policy.json", yaml(POLICY).to_string()), self.0.display());
        format!("'--audit-policy-file={policy}' '--audit-log-path={log}' --audit-log-maxsize=10000")
    }

    /// The whole lines from this offset on that hold `text`.
    fn requests(&self, offset: u64, text: &'static str) -> impl Iterator<Item = Value> {
        let mut file = File::open(&self.0).unwrap();
        file.seek(SeekFrom::Start(offset)).unwrap();
        let lines = BufReader::new(file).lines().map(Result::unwrap);
        lines.filter(move |line| line.contains(text)).filter_map(|line| serde_json::from_str(&line).ok())
    }

    pub fn lists_of_pods(&self) -> usize {
        self.requests(0, r#""verb":"list""#).filter(|request| request["objectRef"]["resource"] == "pods").count()
    }

    /// When each Secret outside Orderly's namespace was first patched.
    pub fn patches_of_secrets(&self) -> Vec<Timestamp> {
        let mut patched = HashSet::new();
        self.requests(0, r#""verb":"patch""#)
            .filter(|request| request["objectRef"]["resource"] == "secrets")
            .filter(|request| request["objectRef"]["namespace"] != SYSTEM_NAMESPACE)
            .filter(|request| patched.insert(request["objectRef"].to_string()))
            .map(|request| request.text("/requestReceivedTimestamp").parse().unwrap())
            .collect()
    }

    pub fn idle_row(&self, options: &Options, objects: &str) -> Row {
        let (offset, window) = (fs::metadata(&self.0).unwrap().len(), options.period(WINDOW, secs(8)));
        thread::sleep(window);

        let (mut watches, mut leases, mut probes, mut others) = (0, 0, 0, BTreeMap::<_, usize>::new());
        for request in self.requests(offset, "") {
            let (verb, uri) = (request.text("/verb"), request.text("/requestURI"));
            let is_lease = request["objectRef"]["resource"] == "leases";
            match verb {
                "watch" => watches += 1,
                "create" if is_lease && uri.contains("dryRun") => probes += 1,
                _ if is_lease => leases += 1,
                _ => {
                    let resource = request["objectRef"]["resource"].as_str().unwrap_or(uri);
                    *others.entry(format!("{verb} {resource}")).or_default() += 1;
                }
            }
        }
        assert!(leases > 0, "the audit log shows no renewal of the Lease, so it cannot be trusted");

        let listed: Vec<_> = others.iter().map(|(request, count)| format!("{count} × `{request}`")).collect();
        let measured = format!(
            "In {} s: {}. Apart from that, requests for the Lease: {leases}; probes: {probes}; watches begun: {watches}",
            window.as_secs(),
            if listed.is_empty() { "no read and no write".into() } else { listed.join(", ") }
        );
        let work = format!("Reads and writes when idle, {objects} settled objects");
        Row::new(work, measured, others.values().sum::<usize>() as f64, 0.0, "")
    }
}
