//! Who is calling, and what others may do.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SubjectAccessReview};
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
        let review =
            json!({"apiVersion": ACCESS_REVIEWS.api_version(), "kind": "SelfSubjectAccessReview", "spec": spec});
        let review: SelfSubjectAccessReview = self.create(&SELF_ACCESS_REVIEWS, "", &review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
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
        let review = json!({"apiVersion": ACCESS_REVIEWS.api_version(), "kind": "SubjectAccessReview", "spec": spec});
        let review: SubjectAccessReview = self.create(&ACCESS_REVIEWS, "", &review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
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
