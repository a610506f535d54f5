//! Follows one kind across all namespaces, with a single watch that outlasts the API server's restarts.

use std::{collections::HashMap, sync::Arc};

use anyhow::ensure;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use parking_lot::{Mutex, MutexGuard};
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

const RETRY: Duration = Duration::from_millis(200);

/// By name, after `NAMESPACE/` if there is one.
pub type Objects = HashMap<String, Value>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Seen,
    Gone,
}

pub struct Mirror {
    objects: Arc<Mutex<Objects>>,
    _task: AbortOnDropHandle<()>,
}

impl Mirror {
    /// `notice` must not block.
    pub fn start(api: &Api, kind: &str, notice: impl Fn(Change, &Value) + Send + Sync + 'static) -> Self {
        let objects = Arc::<Mutex<Objects>>::default();
        let follower = Follower {
            http: Http::tls(api.ca(), "localhost", None),
            url: format!("{}{}", api.url(), api.within("").path(kind)),
            bearer: format!("Bearer {}", api.token()),
            objects: objects.clone(),
            notice: Box::new(notice),
        };
        let task = RUNTIME.spawn(async move {
            loop {
                follower.follow().await.ok();
                tokio::time::sleep(RETRY).await;
            }
        });
        Self { objects, _task: AbortOnDropHandle::new(task) }
    }

    pub fn objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock()
    }
}

pub fn key(object: &Value) -> String {
    format!("{}/{}", object.text("/metadata/namespace"), object.name()).trim_start_matches('/').to_owned()
}

type Notice = Box<dyn Fn(Change, &Value) + Send + Sync>;

struct Follower {
    http: Http,
    url: String,
    bearer: String,
    objects: Arc<Mutex<Objects>>,
    notice: Notice,
}

impl Follower {
    /// Lists, and then watches until that breaks.
    async fn follow(&self) -> anyhow::Result<()> {
        let list: Value = serde_json::from_slice(&self.get("").await?.collect().await?.to_bytes())?;
        let mut missing = self.objects.lock().clone();
        for object in list.items("/items") {
            missing.remove(&key(object));
            self.apply(Change::Seen, object.clone());
        }
        for object in missing.into_values() {
            self.apply(Change::Gone, object);
        }

        let mut body =
            self.get(&format!("?watch=1&resourceVersion={}", list.text("/metadata/resourceVersion"))).await?;
        let mut pending = Vec::new();
        while let Some(frame) = body.frame().await {
            let chunk = frame?.into_data().unwrap_or_default();
            let whole_lines = chunk.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| pending.len() + end + 1);
            pending.extend_from_slice(&chunk);
            for event in serde_json::Deserializer::from_slice(&pending[..whole_lines]).into_iter::<Value>() {
                let mut event = event?;
                ensure!(event["type"] != "ERROR");
                let change = if event["type"] == "DELETED" { Change::Gone } else { Change::Seen };
                self.apply(change, event["object"].take());
            }
            pending.drain(..whole_lines);
        }
        Ok(())
    }

    async fn get(&self, query: &str) -> anyhow::Result<Incoming> {
        let request = http::Request::get(format!("{}{query}", self.url)).header("authorization", &self.bearer);
        let response = self.http.stream(request.body(Full::default())?).await?;
        ensure!(response.status().is_success());
        Ok(response.into_body())
    }

    fn apply(&self, change: Change, object: Value) {
        (self.notice)(change, &object);
        match change {
            Change::Seen => self.objects.lock().insert(key(&object), object),
            Change::Gone => self.objects.lock().remove(&key(&object)),
        };
    }
}
