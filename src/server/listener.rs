//! Accepts connections, within limits, and closes them without failing a request.

use std::collections::HashMap;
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
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::admission::Peer;

const MAX_CONNECTIONS: usize = 2048;

/// More than one API server has in flight, and half of the total, so that no one caller can shut it out.
const MAX_PER_ADDRESS: usize = 1024;

/// For one address. In a burst the API server dials once for each review, and uses whichever connection is free first.
/// So most connections are never needed, and one that waits for its turn takes next to no memory.
const MAX_HANDSHAKES: usize = 32;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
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

/// By address, how many connections are open, and their turns for a handshake.
type OpenConnections = Arc<Mutex<HashMap<IpAddr, (usize, Arc<Semaphore>)>>>;

struct Permit {
    all: OpenConnections,
    address: IpAddr,
    handshakes: Arc<Semaphore>,
}

impl Permit {
    fn take(all: &OpenConnections, address: IpAddr) -> Option<Self> {
        let mut open = all.lock();
        let has_room = open.values().map(|(count, _)| count).sum::<usize>() < MAX_CONNECTIONS
            && open.get(&address).is_none_or(|(count, _)| *count < MAX_PER_ADDRESS);
        has_room.then(|| {
            let (count, handshakes) = open.entry(address).or_insert_with(|| (0, Semaphore::new(MAX_HANDSHAKES).into()));
            *count += 1;
            Self { all: all.clone(), address, handshakes: handshakes.clone() }
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut open = self.all.lock();
        if let Some((count @ 2.., handshakes)) = open.remove(&self.address) {
            open.insert(self.address, (count - 1, handshakes));
        }
    }
}

/// A soft limit of 1,024 open files is common, and would be reached before the limits above.
pub fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(4 * MAX_CONNECTIONS as u64);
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
        let (open_connections, connections) = (OpenConnections::default(), TaskTracker::new());
        while let Some(accepted) = closing.run_until_cancelled(self.socket.accept()).await {
            let Ok((stream, peer)) = accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept a connection"))
            else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let Some(permit) = Permit::take(&open_connections, peer.ip()) else { continue };
            let _ = stream.set_nodelay(true);
            let (tls, routes, stopping, closing) =
                (self.tls.clone(), self.routes.clone(), stopping.clone(), closing.child_token());
            let from = Peer(peer.ip().to_canonical());
            connections.spawn(async move {
                let seat = permit;
                let Some(tls) = tls else {
                    return Box::pin(serve_connection(stream, from, routes, stopping, closing)).await;
                };
                let handshake = async {
                    // A caller that stays silent must not use up a turn.
                    stream.readable().await?;
                    let _turn = seat.handshakes.acquire().await;
                    Box::pin(tls.accept(stream)).await
                };
                match tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await {
                    Ok(Ok(stream)) => Box::pin(serve_connection(stream, from, routes, stopping, closing)).await,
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
