//! Lets concurrent readers of one thing share a read, but only one that began after they asked.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::k8s::{Error, Result};
use crate::runtime::tasks;

/// For each key that is being read, those who wait for the next read.
type Queues<K, V> = Mutex<HashMap<K, Vec<oneshot::Sender<Result<V>>>>>;

pub struct SharedReads<K, V>(Arc<Queues<K, V>>);

impl<K, V> Default for SharedReads<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Clone + Send + 'static> SharedReads<K, V> {
    pub async fn read<F>(&self, key: K, read: impl Fn(K) -> F + Send + 'static) -> Result<V>
    where
        F: Future<Output = Result<V>> + Send + 'static,
    {
        let (reader, result) = oneshot::channel();
        match self.0.lock().entry(key) {
            Entry::Occupied(mut waiting) => waiting.get_mut().push(reader),
            Entry::Vacant(idle) => {
                tasks::spawn_finite("shared read", serve(self.0.clone(), idle.key().clone(), read));
                idle.insert(vec![reader]);
            }
        }
        result.await.unwrap_or(Err(Error::TimedOut))
    }
}

async fn serve<K, V, F>(queues: Arc<Queues<K, V>>, key: K, read: impl Fn(K) -> F)
where
    K: Clone + Eq + Hash,
    V: Clone,
    F: Future<Output = Result<V>>,
{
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
        let reading = read(key.clone());
        let result = tokio::select! {
            biased;
            result = reading => result,
            () = deserted => continue,
        };
        for reader in readers {
            let _ = reader.send(result.clone());
        }
    }
}
