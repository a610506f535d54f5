//! Lets concurrent readers of one object share a request, but only one that began after they asked.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::api::meta::Meta;
use crate::cluster::{Cluster, Error, Result};
use crate::decide::resource::Resource;

type Reader = oneshot::Sender<Result<Option<Arc<Meta>>>>;

/// For each object that is being read, those who wait for the next read.
#[derive(Default)]
pub struct SharedReads(Arc<Mutex<HashMap<Key, Vec<Reader>>>>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    resource: Arc<Resource>,
    namespace: String,
    name: String,
}

impl SharedReads {
    pub async fn meta(
        &self,
        cluster: &Cluster,
        resource: &Arc<Resource>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Meta>>> {
        let (reader, result) = oneshot::channel();
        let key = Key { resource: resource.clone(), namespace: namespace.to_owned(), name: name.to_owned() };
        match self.0.lock().entry(key) {
            Entry::Occupied(mut waiting) => waiting.get_mut().push(reader),
            Entry::Vacant(idle) => {
                tokio::spawn(serve(cluster.clone(), self.0.clone(), idle.key().clone()));
                idle.insert(vec![reader]);
            }
        }
        result.await.unwrap_or(Err(Error::TimedOut))
    }
}

async fn serve(cluster: Cluster, queues: Arc<Mutex<HashMap<Key, Vec<Reader>>>>, key: Key) {
    loop {
        let mut readers = {
            let mut queues = queues.lock();
            let readers = queues.get_mut(&key).map(std::mem::take).unwrap_or_default();
            if readers.is_empty() {
                queues.remove(&key);
                return;
            }
            readers
        };
        // Callers that hang up could otherwise leave any number of reads running.
        let deserted = async {
            for reader in &mut readers {
                reader.closed().await;
            }
        };
        let result = tokio::select! {
            biased;
            found = cluster.meta(key.resource.at(&key.namespace, &key.name)) => found.map(|found| found.map(Arc::new)),
            () = deserted => continue,
        };
        for reader in readers {
            let _ = reader.send(result.clone());
        }
    }
}
