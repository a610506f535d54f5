//! What Orderly asks of the API server when there is nothing to do, by the API server's audit log.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
    thread,
};

use jiff::Timestamp;

use crate::{
    Options,
    report::{Row, figure},
    support::*,
};

/// Long enough to hold whatever happens once a minute.
const WINDOW: Duration = secs(65);

/// One line for each of Orderly's requests as it arrives, and another when a watch ends.
const POLICY: &str = "{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [ResponseStarted], rules: [
  {level: Metadata, userGroups: ['system:serviceaccounts:orderly-system'], verbs: [watch]},
  {level: Metadata, userGroups: ['system:serviceaccounts:orderly-system'], omitStages: [ResponseComplete]}]}";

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

    /// Watches last longer than the window, so each counts once for every `timeoutSeconds` that it asked for.
    pub fn idle_row(&self, options: &Options, cluster: &str) -> Row {
        let (offset, window) = (fs::metadata(&self.0).unwrap().len(), options.period(WINDOW, secs(8)));
        thread::sleep(window);

        let mut counts = BTreeMap::<_, usize>::new();
        for request in self.requests(offset, "").filter(|request| request["verb"] != "watch") {
            let resource = request["objectRef"]["resource"].as_str().unwrap_or(request.text("/requestURI"));
            *counts.entry(format!("{} {resource}", request.text("/verb"))).or_default() += 1;
        }
        assert!(counts.keys().any(|it| it.ends_with("leases")), "the audit log shows no renewal of the Lease");
        let (watches, renewals) = self.open_watches();

        let listed: Vec<_> = counts.iter().map(|(request, count)| format!("{count} × `{request}`")).collect();
        let measured = format!(
            "In {} s: {}. {watches} watches, of which {} a second begin anew",
            window.as_secs(),
            listed.join(", "),
            figure(renewals)
        );
        let rate = counts.values().sum::<usize>() as f64 / window.as_secs_f64() + renewals;
        Row::new(format!("Requests a second when idle, with {cluster}"), measured, rate, 1.0, "")
    }

    /// How many there are, and how many of them end in a second.
    fn open_watches(&self) -> (usize, f64) {
        let mut open = HashMap::new();
        for request in self.requests(0, r#""verb":"watch""#) {
            let query = request.text("/requestURI").split_once('?').unwrap().1;
            let seconds = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "timeoutSeconds").unwrap().1;
            match request.text("/stage") {
                "RequestReceived" => open.insert(request["auditID"].to_string(), seconds.parse::<f64>().unwrap()),
                _ => open.remove(&request["auditID"].to_string()),
            };
        }
        (open.len(), open.values().map(|seconds| seconds.recip()).sum())
    }
}
