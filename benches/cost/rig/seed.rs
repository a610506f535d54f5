//! Writes Secrets straight into the benchmark's own etcd, many times faster than the API server could.

use std::thread;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::stage;
use crate::support::*;

pub const RULE: &str = "apps";
pub const PER_NAMESPACE: usize = 500;
pub const PER_OWNER: usize = 10;
const ANNOTATION_BYTES: usize = 4096;
/// etcd's limit on the operations of one transaction.
const BATCH: usize = 128;
const CREATED: u64 = 1_700_000_000;

/// Gives the Secret `app-N-M` to the `ConfigMap` `app-N`.
pub fn rule() -> Value {
    let owner = json!({"object": {"apiVersion": "v1", "kind": "ConfigMap", "name": "$(owner)"}});
    stage::rule(RULE, json!({"name": "(?P<owner>app-[0-9]+)-[0-9]+"}), &owner)
}

/// Lists return them in this order, so adoption begins only once the others have been read.
#[derive(Clone, Copy, Default)]
pub struct Population {
    pub unmatched: usize,
    /// As Orderly leaves them.
    pub adopted: usize,
    pub unadopted: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Unmatched,
    Adopted,
    Unadopted,
}

type Entry = (String, Vec<u8>);

impl Population {
    pub fn write(self, etcd: &str) {
        let sorts =
            [(Sort::Unmatched, self.unmatched), (Sort::Adopted, self.adopted), (Sort::Unadopted, self.unadopted)];
        let secrets: Vec<_> =
            sorts.into_iter().flat_map(|(sort, count)| (0..count).map(move |index| (sort, index))).collect();
        thread::scope(|scope| {
            for share in secrets.chunks(secrets.len().div_ceil(3)) {
                scope.spawn(move || {
                    let http = Http::plain();
                    let mut entries = share.iter().flat_map(|&(sort, index)| entries(sort, index)).peekable();
                    while entries.peek().is_some() {
                        let puts: Vec<_> = entries.by_ref().take(BATCH).map(|entry| put(&entry)).collect();
                        http.post(&format!("{etcd}/v3/kv/txn"), format!(r#"{{"success":[{}]}}"#, puts.join(","))).ok();
                    }
                });
            }
        });
    }

    /// The namespace and name of the Secret that is listed last.
    pub fn last(self) -> (String, String) {
        let index = self.unadopted - 1;
        (namespace(Sort::Unadopted, index), format!("{}-{index}", owner(index)))
    }
}

fn put((key, value): &Entry) -> String {
    let (key, value) = (BASE64_STANDARD.encode(format!("/registry/{key}")), BASE64_STANDARD.encode(value));
    format!(r#"{{"requestPut":{{"key":"{key}","value":"{value}"}}}}"#)
}

fn namespace(sort: Sort, index: usize) -> String {
    format!("team-{}-{:04}", sort as u8, index / PER_NAMESPACE)
}

fn owner(index: usize) -> String {
    format!("app-{:05}", index / PER_OWNER)
}

fn uid(kind: u8, sort: Sort, index: usize) -> String {
    format!("{kind:08}-{:04}-4000-8000-{index:012}", sort as u8)
}

/// A Secret, with its namespace and its owner if it is their first.
fn entries(sort: Sort, index: usize) -> Vec<Entry> {
    let (namespace, owner) = (namespace(sort, index), owner(index));
    let (own_uid, owner_uid) = (uid(0, sort, index), uid(1, sort, index / PER_OWNER));
    let name = if sort == Sort::Unmatched { format!("other-{index}") } else { format!("{owner}-{index}") };
    let mut entries = Vec::new();
    if index.is_multiple_of(PER_NAMESPACE) {
        let object = [field(1, metadata(&namespace, "", &uid(2, sort, index))), field(3, field(1, "Active"))];
        entries.push((format!("namespaces/{namespace}"), stored("Namespace", &object)));
    }
    if index.is_multiple_of(PER_OWNER) && sort != Sort::Unmatched {
        let object = [field(1, metadata(&owner, &namespace, &owner_uid))];
        entries.push((format!("configmaps/{namespace}/{owner}"), stored("ConfigMap", &object)));
    }

    let annotation = |key: &str, value: &str| field(12, [field(1, key), field(2, value)].concat());
    let mut metadata = metadata(&name, &namespace, &own_uid);
    metadata.extend(annotation("example.com/notes", &"x".repeat(ANNOTATION_BYTES)));
    if sort == Sort::Adopted {
        // Byte for byte what Orderly writes, or it would write it again.
        let mark = format!(
            r#"{{"uid":"{own_uid}","owner":{{"apiVersion":"v1","kind":"ConfigMap","name":"{owner}","uid":"{owner_uid}"}}}}"#
        );
        metadata.extend([annotation("orderly.dev/reference", &mark), annotation("orderly.dev/rule", RULE)].concat());
        let reference = [field(1, "ConfigMap"), field(3, &owner), field(4, &owner_uid), field(5, "v1")];
        metadata.extend(field(13, reference.concat()));
    }
    let data = [field(1, "password"), field(2, "not a real one")].concat();
    let object = [field(1, metadata), field(2, data), field(3, "Opaque")];
    entries.push((format!("secrets/{namespace}/{name}"), stored("Secret", &object)));
    entries
}

// The field numbers are those of Kubernetes' `generated.proto` files.

fn stored(kind: &str, object: &[Vec<u8>]) -> Vec<u8> {
    [b"k8s\0".to_vec(), field(1, [field(1, "v1"), field(2, kind)].concat()), field(2, object.concat())].concat()
}

fn metadata(name: &str, namespace: &str, uid: &str) -> Vec<u8> {
    [field(1, name), field(3, namespace), field(5, uid), field(8, [vec![1 << 3], varint(CREATED)].concat())].concat()
}

/// A length-delimited field.
fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&[number << 3 | 2], &varint(content.len() as u64)[..], content].concat()
}

fn varint(value: u64) -> Vec<u8> {
    let low = (value & 0x7f) as u8;
    if value < 0x80 { vec![low] } else { [vec![low | 0x80], varint(value >> 7)].concat() }
}
