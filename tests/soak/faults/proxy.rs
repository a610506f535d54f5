//! Stands between Orderly and the API server, and spoils some of the calls.

use std::{collections::BTreeMap, fs, sync::Arc};

use bytes::Bytes;
use fastrand::Rng;
use http_body_util::{BodyExt, Either, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Notify,
    task::JoinSet,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    report::{Report, figure},
    support::*,
};

// A look at a namespace is dozens of calls that must all succeed. So faults come as they do in
// life: a trickle at all times, and bursts in which little gets through.
const TRICKLE: f64 = 0.005;
const BURST: f64 = 0.8;
const BURST_SECONDS: u64 = 2;
const CYCLE_SECONDS: u64 = 13;

#[derive(Clone, Copy)]
enum Fault {
    Refuse(u16),
    /// The call is made, so a write lands though its sender is told otherwise.
    LoseAnswer,
    DelayRequest,
    /// What was read is stale when it arrives.
    DelayAnswer,
}

const FAULTS: [(Fault, &str); 5] = [
    (Fault::Refuse(429), "answered 429"),
    (Fault::Refuse(500), "answered 500"),
    (Fault::LoseAnswer, "carried out, but answered 500"),
    (Fault::DelayRequest, "delayed on the way there, up to 1.5 s"),
    (Fault::DelayAnswer, "delayed on the way back, up to 1.5 s"),
];
const DROPPED: &str = "watches dropped";

type Answer = http::Response<Either<Incoming, Full<Bytes>>>;

struct Weather {
    rng: Rng,
    disturbed_since: Option<Instant>,
    calls: usize,
    faults: BTreeMap<&'static str, usize>,
}

struct Shared {
    upstream: String,
    http: Http,
    weather: Mutex<Weather>,
}

pub struct Proxy {
    shared: Arc<Shared>,
    port: Port,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub fn start(api: &Api, rng: Rng) -> Self {
        let weather = Mutex::new(Weather { rng, disturbed_since: None, calls: 0, faults: BTreeMap::new() });
        let http = Http::tls(api.ca(), "localhost", None);
        let (shared, port) = (Arc::new(Shared { upstream: api.url().into(), http, weather }), Port::claim());
        let listener = RUNTIME.block_on(TcpListener::bind(port.address())).unwrap();
        let task = AbortOnDropHandle::new(RUNTIME.spawn(accept(listener, shared.clone())));
        Self { shared, port, _task: task }
    }

    /// The path of a kubeconfig that leads this identity through the proxy.
    pub fn kubeconfig(&self, api: &Api) -> String {
        let direct = fs::read_to_string(api.kubeconfig()).unwrap();
        scratch_file("kubeconfig", direct.replace(api.url(), &format!("http://{}", self.port)))
    }

    pub fn disturb(&self, is_on: bool) {
        self.shared.weather.lock().disturbed_since = is_on.then(Instant::now);
    }

    pub fn judge(&self, report: &mut Report) {
        let weather = self.shared.weather.lock();
        figure("Orderly's calls to the API server", weather.calls);
        for name in FAULTS.map(|(_, name)| name).into_iter().chain([DROPPED]) {
            let count = weather.faults.get(name).copied().unwrap_or(0);
            report.require(&format!("  {name}"), count, count > 0);
        }
    }
}

impl Weather {
    /// A call's fault, and how long it is delayed if that is the one.
    fn draw(&mut self) -> Option<(Fault, Duration)> {
        self.calls += 1;
        let is_burst = self.disturbed_since?.elapsed().as_secs() % CYCLE_SECONDS < BURST_SECONDS;
        if self.rng.f64() >= if is_burst { BURST } else { TRICKLE } {
            return None;
        }
        let (fault, name) = self.rng.choice(FAULTS)?;
        *self.faults.entry(name).or_default() += 1;
        Some((fault, Duration::from_millis(self.rng.u64(..1500))))
    }

    fn drops_watch(&mut self) -> bool {
        let drops = self.disturbed_since.is_some() && self.rng.u8(..10) == 0;
        *self.faults.entry(DROPPED).or_default() += usize::from(drops);
        drops
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(serve(stream, shared.clone()));
    }
}

/// A watch has its connection to itself, so it is dropped by closing that.
async fn serve(stream: TcpStream, shared: Arc<Shared>) {
    stream.set_nodelay(true).ok();
    let watching = Notify::new();
    let service = service_fn(|request: http::Request<Incoming>| {
        if request.uri().query().is_some_and(|query| query.contains("watch=true")) {
            watching.notify_one();
        }
        relay(request, &shared)
    });
    let dropped = async {
        watching.notified().await;
        while !shared.weather.lock().drops_watch() {
            sleep(secs(1)).await;
        }
    };
    tokio::select! {
        _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service) => {}
        () = dropped => {}
    }
}

/// An error closes the connection, so an API server that is away looks the same through the proxy.
async fn relay(request: http::Request<Incoming>, shared: &Shared) -> anyhow::Result<Answer> {
    let (mut head, body) = request.into_parts();
    head.uri = format!("{}{}", shared.upstream, head.uri).parse()?;
    let request = http::Request::from_parts(head, Full::new(body.collect().await?.to_bytes()));
    let fault = shared.weather.lock().draw();
    match fault {
        Some((Fault::Refuse(code), _)) => return Ok(refusal(code)),
        Some((Fault::DelayRequest, delay)) => sleep(delay).await,
        _ => {}
    }
    let answer = shared.http.stream(request).await?;
    match fault {
        Some((Fault::LoseAnswer, _)) => return Ok(refusal(500)),
        Some((Fault::DelayAnswer, delay)) => sleep(delay).await,
        _ => {}
    }
    Ok(answer.map(Either::Left))
}

fn refusal(code: u16) -> Answer {
    let reason = if code == 429 { "TooManyRequests" } else { "InternalError" };
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "injected",
    });
    let answer = http::Response::builder().status(code).header("content-type", "application/json");
    answer.body(Either::Right(status.to_string().into())).unwrap()
}
