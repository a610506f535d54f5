//! Receives reviews, within limits on their size, their time to arrive, and the memory that they take together.

use std::any::TypeId;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use http::StatusCode;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::data_filter::DataFilter;
use super::review::{self, Request};
use super::route::{Exposure, Route};
use crate::util::count;

/// An UPDATE carries two objects of up to 3 MiB each, and the rest fits in one more.
const MAX_REVIEW_BYTES: usize = 7 << 20;

/// The memory that all reviews share, each from its first byte until its response.
const SHARED_BYTES: usize = 48 << 20;

/// Each review may use this much outside the shared memory, so that a flood of large ones cannot starve small ones.
const OWN_BYTES: usize = 32 << 10;

const BODY_TIMEOUT: Duration = Duration::from_secs(5);

pub type Rejection = (StatusCode, String);
type Received<'a, T> = Result<(T, Reservation<'a>), Rejection>;

pub struct BodyLimiter(Semaphore);

/// The bytes that one review holds of the `SHARED_BYTES` budget. Dropping it gives them back.
#[derive(Default)]
pub struct Reservation<'a>(Option<SemaphorePermit<'a>>);

impl Default for BodyLimiter {
    fn default() -> Self {
        Self(Semaphore::new(SHARED_BYTES))
    }
}

impl BodyLimiter {
    pub async fn receive<O: DeserializeOwned + 'static>(&self, route: Route, body: Body) -> Received<'_, Request<O>> {
        let too_slow = |_| (StatusCode::REQUEST_TIMEOUT, "the review did not arrive in time".to_owned());
        let (filter, room) =
            tokio::time::timeout(BODY_TIMEOUT, self.read::<O>(route, body)).await.map_err(too_slow)??;
        Ok((review::parse(filter.kept()).map_err(|why| (StatusCode::BAD_REQUEST, why))?, room))
    }

    async fn read<O: 'static>(&self, route: Route, mut body: Body) -> Received<'_, DataFilter> {
        let too_large =
            || (StatusCode::PAYLOAD_TOO_LARGE, format!("a review is limited to {} MiB", MAX_REVIEW_BYTES >> 20));
        if body.size_hint().lower() > MAX_REVIEW_BYTES as u64 {
            return Err(too_large());
        }
        let (mut filter, mut room, mut received) = (DataFilter::default(), Reservation::default(), 0);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the review was cut short".to_owned()))?;
            let Some(data) = frame.data_ref() else { continue };
            received += data.len();
            if received > MAX_REVIEW_BYTES {
                return Err(too_large());
            }
            filter.feed(data);
            // Only the API server gets this far on such a route, and a refusal would let the DELETE through unchecked.
            if route.exposure != Exposure::Secret {
                self.widen(&mut room, parsed_bytes::<O>(&filter).saturating_sub(OWN_BYTES))?;
            }
        }
        Ok((filter, room))
    }

    /// Fails rather than waits: reviews that each hold part of the memory would deadlock.
    fn widen<'a>(&'a self, room: &mut Reservation<'a>, bytes: usize) -> Result<(), Rejection> {
        if bytes > SHARED_BYTES {
            let why = format!("the review has so many values that they would take over {} MiB", SHARED_BYTES >> 20);
            return Err((StatusCode::PAYLOAD_TOO_LARGE, why));
        }
        let lacking = bytes.saturating_sub(room.0.as_ref().map_or(0, SemaphorePermit::num_permits));
        let busy = "Orderly is busy with other large reviews. Try again";
        let more =
            self.0.try_acquire_many(count(lacking)).map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, busy.into()))?;
        match &mut room.0 {
            Some(held) => held.merge(more),
            None => room.0 = Some(more),
        }
        Ok(())
    }
}

/// An upper estimate of the text and what it is parsed into. A value of a few bytes can become a whole struct or map.
fn parsed_bytes<O: 'static>(filter: &DataFilter) -> usize {
    2 * filter.kept().len() + filter.values() * if TypeId::of::<O>() == TypeId::of::<Value>() { 768 } else { 192 }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::admission::route::tests::ROUTE;
    use crate::api::meta::PartialObjectMetadata;

    async fn receive<'a, O: DeserializeOwned + 'static>(
        limiter: &'a BodyLimiter,
        route: Route,
        object: &Value,
    ) -> Result<Reservation<'a>, u16> {
        let request = json!({"uid": "u", "object": object});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let received = limiter.receive::<O>(route, review.to_string().into()).await;
        received.map(|(_, room)| room).map_err(|(code, _)| code.as_u16())
    }

    #[tokio::test]
    async fn a_review_keeps_its_room_until_it_is_answered_and_ordinary_ones_need_none() {
        let limiter = BodyLimiter::default();
        let dense = json!({"spec": vec![0; 150_000]});
        let first = receive::<PartialObjectMetadata>(&limiter, ROUTE, &dense).await.unwrap();
        assert_eq!(receive::<PartialObjectMetadata>(&limiter, ROUTE, &dense).await.err(), Some(503));

        let rest = limiter.0.try_acquire_many(count(limiter.0.available_permits())).unwrap();
        let secret = json!({"metadata": {"name": "a"}, "data": {"key": "a".repeat(1 << 20)}});
        assert!(receive::<PartialObjectMetadata>(&limiter, ROUTE, &secret).await.is_ok());
        assert!(
            receive::<PartialObjectMetadata>(&limiter, Route { exposure: Exposure::Secret, ..ROUTE }, &dense)
                .await
                .is_ok()
        );

        drop((first, rest));
        assert_eq!(limiter.0.available_permits(), SHARED_BYTES);
    }

    #[tokio::test]
    async fn a_review_that_could_never_fit_is_too_large() {
        let limiter = BodyLimiter::default();
        let with = |values: usize| json!({"spec": vec![0; values]});
        for (typed, untyped, refusal) in [(250_000, 65_000, None), (270_000, 70_000, Some(413))] {
            assert_eq!(receive::<PartialObjectMetadata>(&limiter, ROUTE, &with(typed)).await.err(), refusal);
            assert_eq!(receive::<Value>(&limiter, ROUTE, &with(untyped)).await.err(), refusal);
        }
    }
}
