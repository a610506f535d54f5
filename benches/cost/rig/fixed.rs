//! The least that a mutating webhook can do: echo the UID beside a patch made in advance.

use std::{
    io::{BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{
    stage::{REQUESTER_RULE, RIVAL_NAME},
    usage::Threads,
    wire::{Endpoint, Head},
};
use crate::support::*;

const THREAD: &str = "fixed";

/// Serves Orderly's patch for this Pod until the benchmark ends.
pub fn serve(authority: &Authority, pod: &Value) -> Endpoint {
    let (chain, key) = authority.issue(&[RIVAL_NAME]).der();
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
    let tls = Arc::new(builder.with_no_client_auth().with_single_cert(chain, key).unwrap());
    let mark = json!({"owner": pod.reference()}).to_string();
    let patch = json!([
        {"op": "add", "path": "/metadata/ownerReferences", "value": [pod.reference()]},
        {"op": "add", "path": "/metadata/annotations", "value": {"orderly.dev/rule": REQUESTER_RULE, "orderly.dev/reference": mark}},
    ]);
    let patch = BASE64_STANDARD.encode(patch.to_string());
    let response = json!({"uid": "<uid>", "allowed": true, "patchType": "JSONPatch", "patch": patch});
    let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let (tls, answer) = (ServerConnection::new(tls.clone()).unwrap(), answer.to_string());
            thread::Builder::new().name(THREAD.into()).spawn(move || converse(tls, socket, &answer)).unwrap();
        }
    });
    Endpoint::new(address, RIVAL_NAME, &authority.pem())
}

/// It runs in the benchmark's own process.
pub fn threads() -> Threads {
    Threads { pid: std::process::id(), prefix: THREAD }
}

fn converse(tls: ServerConnection, socket: TcpStream, answer: &str) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let mut stream = BufReader::new(StreamOwned::new(tls, socket));
    loop {
        let review = String::from_utf8(Head::read(&mut stream)?.body(&mut stream)).ok()?;
        // The API server writes the request's own UID before any other.
        let uid = review.split_once(r#""uid":""#)?.1.split('"').next()?;
        let body = answer.replace("<uid>", uid);
        let response = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.get_mut().write_all(response.as_bytes()).ok()?;
    }
}
