//! Reviews have a thread to themselves, so that none waits behind the controllers or a namespace's inventory.
//!
//! One is enough, and cheaper than a pool: to hand a review to another thread costs more than to answer it.

use std::net::SocketAddr;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

use crate::k8s::Cluster;

pub struct ReviewThread(Handle);

impl ReviewThread {
    /// It runs until the process ends.
    pub fn start() -> std::io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("reviews".to_owned());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(Self(handle))
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        self.0.spawn(task)
    }

    /// A socket is driven by the thread that opened it.
    pub async fn bind(&self, address: SocketAddr) -> anyhow::Result<TcpListener> {
        self.0.spawn(TcpListener::bind(address)).await?.with_context(|| format!("cannot listen on {address}"))
    }

    /// A client whose connections are driven by this thread.
    pub fn connect(&self, cluster: &Cluster) -> anyhow::Result<Cluster> {
        let _entered = self.0.enter();
        cluster.separate()
    }
}
