//! The reviews that cost most memory, sent straight to one replica, which must stay within the chart's limit.

use std::{collections::BTreeMap, io, thread};

use fastrand::Rng;
use parking_lot::Mutex;

use crate::{
    Scale,
    report::{Report, figure, heading, spread},
    support::*,
};

const WAVE: Duration = secs(12);

/// From two addresses, since one may hold only half of a replica's connections.
const MANY: u32 = 2000;

struct Wave {
    name: &'static str,
    connections: u32,
    path: &'static str,
    body: String,
    /// The last byte never comes.
    stalls: bool,
}

pub fn run(_: &mut Rng, scale: Scale, report: &mut Report) {
    allow_many_connections();
    let orderly = Setup::default().install(&Cluster::named("flood"));
    figure("logs", orderly.logs().display());
    let (ns, replica) = (orderly.namespace("flood"), orderly.replica());
    ns.rule(
        "match: {kinds: [{apiVersion: v1, kind: Secret}]}
         owners: [{object: {apiVersion: test.orderly.dev/v1, kind: Widget, name: $(name)}}]",
    );
    let deployment = orderly.within(SYSTEM_NAMESPACE).get("deployment/orderly");
    let limit = deployment.text("/spec/template/spec/containers/0/resources/limits/memory");
    let megabytes = limit.strip_suffix("Mi").unwrap().parse::<f64>().unwrap() * 1.048_576;

    for wave in waves(&ns.name) {
        let connections = scale.of(wave.connections).min(MANY as usize);
        heading(format_args!("{}: {} KiB on {connections} connections", wave.name, wave.body.len() >> 10));
        flood(&replica, &wave, connections, report);
        let peak = Memory::of(replica.id()).peak;
        report.require(
            &format!("peak memory so far (at most {limit})"),
            format_args!("{peak:.0} MB"),
            peak <= megabytes,
        );
    }
    heading("Afterwards");
    ns.make("widget/a");
    report.equal("owners given to a new Secret", ns.make("secret/a").owners().len(), 1);
}

fn waves(namespace: &str) -> Vec<Wave> {
    let filled = |object: Value, item: &str, bytes: usize| {
        let filler = vec![item; bytes / (item.len() + 1)].join(",");
        review(json!({"namespace": namespace, "object": object})).to_string().replace("\"FILLER\"", &filler)
    };
    let owned = |bytes| filled(json!({"metadata": {"name": "NAME", "ownerReferences": ["FILLER"]}}), "{}", bytes);
    let nested = |bytes| filled(json!({"spec": ["FILLER"]}), r#"{"":{"":{"":{"":0}}}}"#, bytes);
    let annotated = |bytes| {
        let text = format!("\"{}\"", "a".repeat(bytes));
        filled(json!({"metadata": {"name": "NAME", "annotations": {"a": "FILLER"}}}), &text, bytes + 3)
    };
    let wave = |name, connections, path, body| Wave { name, connections, path, body, stalls: false };
    vec![
        wave("Dense metadata, as large as a review may be", 4, "/own", owned(7_000_000)),
        wave("Dense metadata", 64, "/own", owned(300_000)),
        wave("Dense rules, as large as a review may be", 4, "/check", nested(7_000_000)),
        wave("Dense rules", 64, "/check", nested(250_000)),
        wave("Small dense rules", MANY, "/check", nested(60_000)),
        wave("Look-ups of different owners", MANY, "/own", annotated(10_000)),
        Wave { stalls: true, ..wave("Small reviews that stall", MANY, "/own", annotated(60_000)) },
        Wave { stalls: true, ..wave("Large reviews that stall", MANY, "/own", annotated(1_000_000)) },
    ]
}

fn flood(replica: &Replica, wave: &Wave, connections: usize, report: &mut Report) {
    let (dial, end) = (replica.dialer(), Instant::now() + WAVE);
    let answers = Mutex::new(BTreeMap::<String, usize>::new());
    let keep_sending = |host| {
        let mut connection = dial(host);
        while Instant::now() < end {
            let answer = send(&mut connection, wave);
            let name = answer.as_ref().map_or_else(|_| "cut off".to_owned(), u16::to_string);
            *answers.lock().entry(name).or_default() += 1;
            if answer.ok() != Some(200) {
                // Or handshakes would take both cores.
                thread::sleep(secs(1));
                connection = dial(host);
            }
        }
    };
    let (mut bystander, ordinary) = (dial(4), review(json!({})).to_string());
    let (mut times, mut failures) = (Vec::new(), Vec::new());
    bystander.post("/own", &ordinary).unwrap();
    thread::scope(|scope| {
        for host in [2, 3].into_iter().cycle().take(connections) {
            scope.spawn(move || keep_sending(host));
        }
        while times.is_empty() || Instant::now() < end {
            let began = Instant::now();
            let answer = bystander.post("/own", &ordinary);
            times.push(began.elapsed());
            failures.extend((answer.as_ref().ok() != Some(&200)).then(|| format!("{answer:?}")));
            thread::sleep(Duration::from_millis(50));
        }
    });
    figure("answers", format_args!("{:?}", answers.lock()));
    figure("ordinary reviews meanwhile", spread(times));
    report.none("of which failed", failures);
}

fn send(connection: &mut Connection, wave: &Wave) -> io::Result<u16> {
    let body = wave.body.replacen("NAME", &unique("secret"), 1);
    connection.send(&request_head(wave.path, body.len() + usize::from(wave.stalls)))?;
    connection.send(&body)?;
    connection.status()
}
