//! Who is calling, and what others may do.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use serde_json::{Value, json};

use super::kinds::{ACCESS_REVIEWS, SELF_ACCESS_REVIEWS, SELF_REVIEWS};
use super::{Cluster, Error, Result};
use crate::api::builtin::view;
use crate::api::{Meta, Resource, User};

impl Cluster {
    pub async fn user(&self) -> Result<User> {
        let review: Value = self.create(&SELF_REVIEWS, "", &SelfSubjectReview::default()).await?;
        let user = review.pointer("/status/userInfo").map(view::<User>).filter(|user| !user.username.is_empty());
        user.ok_or(Error::Impossible("the API server did not say who is calling"))
    }

    pub async fn username(&self) -> Result<String> {
        Ok(self.user().await?.username)
    }

    /// Whether the caller itself may.
    pub async fn can_i(&self, verb: &str, resource: &Resource, object: &Meta) -> Result<bool> {
        let spec = json!({"resourceAttributes": attributes(verb, resource, &object.namespace, &object.name)});
        self.review_access(&SELF_ACCESS_REVIEWS, &spec).await
    }

    /// An empty name asks about every object of the kind.
    pub async fn is_allowed(
        &self,
        user: &User,
        verb: &str,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<bool> {
        let attributes = attributes(verb, resource, namespace, name);
        let spec = json!({"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra, "resourceAttributes": attributes});
        self.review_access(&ACCESS_REVIEWS, &spec).await
    }

    async fn review_access(&self, resource: &Resource, spec: &Value) -> Result<bool> {
        let review = json!({"apiVersion": resource.api_version(), "kind": resource.kind.kind, "spec": spec});
        let review: Value = self.create(resource, "", &review).await?;
        Ok(review.pointer("/status/allowed") == Some(&Value::Bool(true)))
    }
}

fn attributes(verb: &str, resource: &Resource, namespace: &str, name: &str) -> Value {
    json!({"verb": verb, "group": resource.kind.group, "resource": resource.plural, "namespace": namespace, "name": name})
}

pub fn service_account(namespace: &str, name: &str) -> User {
    let in_namespace = format!("system:serviceaccounts:{namespace}");
    let groups = ["system:serviceaccounts", &in_namespace, "system:authenticated"].map(str::to_owned);
    User { username: format!("system:serviceaccount:{namespace}:{name}"), groups: groups.into(), ..User::default() }
}
