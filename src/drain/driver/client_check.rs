//! The leader's side of `ClientCheck`: whether Helm is still asking for its release to go.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::api::{Teardown, keys};
use crate::drain::Context;
use crate::drain::decide::uninstall::waiting::ClientCheck;
use crate::k8s::kinds::RELEASE_TEARDOWNS;
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Error, Result};

/// After this the drain pauses. A later answer ends the pause.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Client {
    /// The question whose answer has not been used yet.
    asked: Option<Timestamp>,
}

impl Client {
    /// An answer is good only for what was to be deleted when it came.
    pub fn forget(&mut self) {
        self.asked = None;
    }

    /// Each answer counts once. Also gives the record as it is now, and fails if its spec has changed, as by a Cancel.
    pub async fn is_asking(&mut self, context: &Context, teardown: &Teardown) -> Result<(bool, Teardown)> {
        let (cluster, at) = (&context.cluster, RELEASE_TEARDOWNS.named(teardown.name()));
        let read = async || {
            let identity = |record: &Teardown| (record.metadata.uid.clone(), record.metadata.generation);
            let live = cluster.get::<Teardown>(at).await?.filter(|live| identity(live) == identity(teardown));
            live.ok_or(Error::Impossible("the record was edited meanwhile"))
        };
        let question = if let Some(question) = self.asked {
            question
        } else {
            let now = Timestamp::now();
            let patch =
                json!({"metadata": {"annotations": {keys::CLIENT_CHECK: json!(ClientCheck::Asked(now)).to_string()}}});
            retry_on_conflict(async |_| cluster.merge_metadata(at, read().await?.version(), patch.clone()).await)
                .await?;
            *self.asked.insert(now)
        };
        let is_answered = |record: &Teardown| ClientCheck::of(record) == Some(ClientCheck::Answered(question));
        let mut records = context.releases.clone();
        let answer = records
            .wait_for(|all| all.as_ref().and_then(|all| all.get(teardown.name())?.as_ref()).is_some_and(is_answered));
        drop(tokio::time::timeout(PATIENCE, answer).await);
        let latest = read().await?;
        // Somebody may have removed the question, too.
        self.asked.take_if(|_| ClientCheck::of(&latest) != Some(ClientCheck::Asked(question)));
        Ok((is_answered(&latest), latest))
    }
}
