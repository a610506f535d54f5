//! Accepts connections, within limits, and closes them without failing a request.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use futures::TryFutureExt;
use http::HeaderValue;
use http::header::CONNECTION;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::admission::Peer;

/// How many connections are served at once. One address gets half, so that no one caller can shut another out.
const MAX_SERVED: usize = 2048;

/// Those, and the ones that wait to be served, again with half for one address. To close one of the API server's lets
/// its request through unreviewed, and Helm makes it dial once for every object of a kind.
const MAX_OPEN: usize = 8192;

/// For one address. In a burst the API server dials once for each review, and uses whichever connection is free first.
/// So most connections are never needed, and one that waits for its turn takes next to no memory.
const MAX_HANDSHAKES: usize = 32;

/// With the wait for its turn. Longer than the API server's own 10 s, so that Orderly is never the first to give up.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(12);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Longer than the API server's 90 s idle timeout, so that it never reuses a connection that Orderly is closing.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);

/// One TLS record. Every connection may fill it, and a request's headers must fit in it.
const MAX_BUFFER_BYTES: usize = 16 << 10;

/// As long as a review may take: to cut off the DELETE of a namespace would let it go undrained.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Listener {
    socket: TcpListener,
    routes: Router,
    tls: Option<TlsAcceptor>,
}

/// What one address's connections wait for.
struct Turns {
    served: Semaphore,
    handshakes: Semaphore,
}

struct Limits {
    max_open: usize,
    served: Semaphore,
    /// By address, with how many connections it has open.
    open: Mutex<HashMap<IpAddr, (usize, Arc<Turns>)>>,
}

struct Permit {
    limits: Arc<Limits>,
    address: IpAddr,
    turns: Arc<Turns>,
}

impl Limits {
    fn new() -> Arc<Self> {
        // The other half is for Orderly's own requests.
        let files = getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit / 2).ok());
        let max_open = files.map_or(MAX_OPEN, |files| files.min(MAX_OPEN));
        Arc::new(Self { max_open, served: Semaphore::new(MAX_SERVED), open: Mutex::default() })
    }

    fn admit(self: &Arc<Self>, address: IpAddr) -> Option<Permit> {
        let mut open = self.open.lock();
        let has_room = open.values().map(|(count, _)| count).sum::<usize>() < self.max_open
            && open.get(&address).is_none_or(|(count, _)| *count < self.max_open / 2);
        has_room.then(|| {
            let turns = || Turns { served: Semaphore::new(MAX_SERVED / 2), handshakes: Semaphore::new(MAX_HANDSHAKES) };
            let (count, turns) = open.entry(address).or_insert_with(|| (0, turns().into()));
            *count += 1;
            Permit { limits: self.clone(), address, turns: turns.clone() }
        })
    }
}

impl Permit {
    /// Waits until the connection may be served. A caller that stays silent takes nobody's place.
    async fn place(&self, stream: &TcpStream) -> io::Result<impl Send + use<'_>> {
        stream.readable().await?;
        Ok((self.turns.served.acquire().await, self.limits.served.acquire().await))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut open = self.limits.open.lock();
        if let Some((count @ 2.., turns)) = open.remove(&self.address) {
            open.insert(self.address, (count - 1, turns));
        }
    }
}

/// A soft limit of 1,024 open files is common, and would be reached before the limits above.
pub fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(2 * MAX_OPEN as u64);
    if limit.current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit })
    {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

impl Listener {
    pub fn plain(socket: TcpListener, routes: Router) -> Self {
        Self { socket, routes, tls: None }
    }

    pub fn tls(socket: TcpListener, routes: Router, config: Arc<rustls::ServerConfig>) -> Self {
        Self { socket, routes, tls: Some(config.into()) }
    }

    /// After `stopping`, responses say `Connection: close`, which moves clients to another replica. `closing` ends it.
    pub async fn serve(self, stopping: CancellationToken, closing: CancellationToken) {
        let (limits, connections) = (Limits::new(), TaskTracker::new());
        while let Some(accepted) = closing.run_until_cancelled(self.socket.accept()).await {
            let Ok((stream, peer)) = accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept a connection"))
            else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let Some(permit) = limits.admit(peer.ip()) else { continue };
            let _ = stream.set_nodelay(true);
            let (tls, routes, stopping, closing) =
                (self.tls.clone(), self.routes.clone(), stopping.clone(), closing.child_token());
            let from = Peer(peer.ip().to_canonical());
            connections.spawn(async move {
                let handshake = async {
                    let place = permit.place(&stream).await?;
                    let Some(tls) = tls else { return Ok((place, Either::Left(stream))) };
                    let _turn = permit.turns.handshakes.acquire().await;
                    io::Result::Ok((place, Either::Right(Box::new(Box::pin(tls.accept(stream)).await?))))
                };
                match tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await {
                    Ok(Ok((_place, stream))) => {
                        Box::pin(serve_connection(stream, from, routes, stopping, closing)).await;
                    }
                    Ok(Err(error)) => tracing::debug!(%error, %peer, "a TLS handshake failed"),
                    Err(_) => tracing::debug!(%peer, "a TLS handshake took too long"),
                }
            });
        }
        drop(self.socket);
        connections.close();
        let _ = tokio::time::timeout(CLOSING_TIMEOUT, connections.wait()).await;
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    routes: Router,
    stopping: CancellationToken,
    closing: CancellationToken,
) {
    let (routes, has_asked) = (TowerToHyperService::new(routes), AtomicBool::new(false));
    let service = service_fn(|mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(peer);
        has_asked.store(true, Ordering::Relaxed);
        routes.call(request).map_ok(|mut response| {
            if stopping.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    builder.max_buf_size(MAX_BUFFER_BYTES).auto_date_header(false);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    let silence = async {
        tokio::time::sleep(FIRST_REQUEST_TIMEOUT).await;
        if has_asked.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        biased;
        _ = connection.as_mut() => {}
        () = silence => {}
        () = closing.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
