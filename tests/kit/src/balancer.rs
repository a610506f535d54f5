//! What a Service does in a cluster: each connection goes to the next replica that is ready.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use http_body_util::Full;
use parking_lot::Mutex;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};

use crate::{
    http::{Http, RUNTIME},
    port::Port,
};

/// A paused replica never answers; a busy one must not be taken for it.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
struct Backend {
    https: SocketAddr,
    admin: SocketAddr,
}

pub struct Balancer {
    pub port: Port,
    backends: Arc<Mutex<Vec<Backend>>>,
    task: JoinHandle<()>,
}

impl Balancer {
    pub fn start() -> Self {
        let port = Port::claim();
        let backends = Arc::<Mutex<Vec<Backend>>>::default();
        let listener = RUNTIME.block_on(TcpListener::bind(port.address())).unwrap();
        let task = RUNTIME.spawn(accept(listener, backends.clone()));
        Self { port, backends, task }
    }

    pub fn add(&self, https: SocketAddr, admin: SocketAddr) {
        self.backends.lock().push(Backend { https, admin });
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, backends: Arc<Mutex<Vec<Backend>>>) {
    let http = Http::plain();
    let mut connections = JoinSet::new();
    let mut turn = 0;
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let mut candidates = backends.lock().clone();
        turn = (turn + 1) % candidates.len().max(1);
        candidates.rotate_left(turn);
        connections.spawn(forward(client, candidates, http.clone()));
    }
}

async fn forward(mut client: TcpStream, candidates: Vec<Backend>, http: Http) -> anyhow::Result<()> {
    for Backend { https, admin } in candidates {
        let probe = http::Request::get(format!("http://{admin}/readyz")).body(Full::default())?;
        if let Ok((200, ..)) = http.exchange(probe, PROBE_TIMEOUT).await
            && let Ok(mut replica) = TcpStream::connect(https).await
        {
            client.set_nodelay(true)?;
            replica.set_nodelay(true)?;
            copy_bidirectional(&mut client, &mut replica).await?;
            break;
        }
    }
    Ok(())
}
