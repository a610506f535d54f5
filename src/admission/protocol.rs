//! The one place that speaks the admission protocol: the deadline, panics, and the UID's echo.

use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::body_limiter::BodyLimiter;
use super::review::{AdmissionResponse, Review};
use super::route::{OnError, Route};
use crate::k8s;
use crate::runtime::metrics::METRICS;
use crate::util::duration;

pub struct ReviewCall<'a> {
    route: Route,
    caller: IpAddr,
    body: Body,
    limiter: &'a BodyLimiter,
    began: Instant,
    patience: Duration,
}

impl<'a> ReviewCall<'a> {
    pub fn new(route: Route, caller: IpAddr, request: axum::extract::Request, limiter: &'a BodyLimiter) -> Self {
        // The API server says in the URL how long it will wait. A sixth of that is kept for the way back.
        let mut pairs = request.uri().query().into_iter().flat_map(|query| query.split('&'));
        let given = pairs.find_map(|pair| duration::parse(pair.strip_prefix("timeout=")?).ok());
        let limit = Duration::from_secs(route.timeout_seconds);
        let limit = given.map_or(limit, |given| given.min(limit));
        // The API server rounds its timeout up to whole seconds, so keep at least 1.1 s, but never more than half.
        let patience = limit.saturating_sub((limit / 6).max(Duration::from_millis(1100)).min(limit / 2));
        Self { route, caller, body: request.into_body(), limiter, began: Instant::now(), patience }
    }

    pub async fn answer<O, F>(self, handler: impl FnOnce(Review<O>) -> F) -> Response
    where
        O: DeserializeOwned + 'static,
        F: Future<Output = k8s::Result<AdmissionResponse>>,
    {
        let Self { route, caller, body, limiter, began, patience } = self;
        let (outcome, response) = match limiter.receive(route, body).await {
            Err(rejection @ (StatusCode::SERVICE_UNAVAILABLE, _)) => ("error", rejection.into_response()),
            Err(rejection) => ("malformed", rejection.into_response()),
            Ok((request, _room)) => {
                let review = Review::<O> { request, caller, arrived: Timestamp::now(), deadline: began + patience };
                let uid = review.request.uid.clone();
                let handled = AssertUnwindSafe(async { handler(review).await }).catch_unwind();
                let result = match tokio::time::timeout_at((began + patience).into(), handled).await {
                    Ok(Ok(result)) => result.map_err(|error| error.to_string()),
                    Ok(Err(_)) => Err(k8s::Error::PANICKED.to_string()),
                    Err(_) => Err("it ran out of time".to_owned()),
                };
                respond(route, &uid, result)
            }
        };
        METRICS.reviews.get_or_create(&[("route", route.name()), ("outcome", outcome)]).inc();
        METRICS.review_seconds.get_or_create(&[("route", route.name())]).observe(began.elapsed().as_secs_f64());
        tracing::debug!(route = route.name(), outcome, "answered a review");
        response
    }
}

/// Also gives the outcome for metrics.
fn respond(route: Route, uid: &str, result: Result<AdmissionResponse, String>) -> (&'static str, Response) {
    let json = |body: &AdmissionResponse| ([(CONTENT_TYPE, "application/json")], body.encode(uid)).into_response();
    match result {
        Ok(response) => (response.outcome(), json(&response)),
        Err(cause) => {
            tracing::warn!(route = route.name(), cause, "could not decide a review");
            let message = format!("Orderly could not decide: {cause}");
            let response = match route.on_error {
                OnError::Retry => json(&AdmissionResponse::retry(2, format!("{message}. Try again"))),
                OnError::Conflict => json(&AdmissionResponse::deny(409, message)),
                OnError::Fail => (StatusCode::INTERNAL_SERVER_ERROR, message).into_response(),
            };
            ("error", response)
        }
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;
    use serde_json::{Value, json};

    use super::*;
    use crate::admission::route::tests::ROUTE;

    async fn call<F>(route: Route, handler: impl FnOnce(Review) -> F) -> (u16, String)
    where
        F: Future<Output = k8s::Result<AdmissionResponse>>,
    {
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "u"}});
        let request = http::Request::post("/?timeout=20ms").body(Body::from(review.to_string())).unwrap();
        let response =
            ReviewCall::new(route, [127, 0, 0, 1].into(), request, &BodyLimiter::default()).answer(handler).await;
        let code = response.status().as_u16();
        (code, String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().into()).unwrap())
    }

    #[tokio::test]
    async fn a_panic_or_a_missed_deadline_leaves_the_decision_to_the_failure_policy() {
        let failure = |cause: &str| (500, format!("Orderly could not decide: {cause}"));
        assert_eq!(call(ROUTE, async |_| panic!("on purpose")).await, failure("it met an internal error"));
        assert_eq!(call(ROUTE, |_| std::future::pending()).await, failure("it ran out of time"));
    }

    #[tokio::test]
    async fn a_namespace_delete_that_cannot_be_decided_is_retried_and_not_let_through() {
        let route = Route { on_error: OnError::Retry, ..ROUTE };
        let panicked = call(route, async |_| panic!("on purpose")).await;
        for (code, body) in [panicked, call(route, |_| std::future::pending()).await] {
            let response = serde_json::from_str::<Value>(&body).unwrap()["response"].take();
            let found = json!([code, response["uid"], response["allowed"], response["status"]["code"]]);
            assert_eq!(found, json!([200, "u", false, 429]));
        }
    }
}
