//! Just enough blocking HTTP/1.1 over TLS, so that the load takes little from what it measures.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::support::{Api, Value, certificates, provider, secs};

pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// A server, and how to trust it.
#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddr,
    name: &'static str,
    tls: Arc<ClientConfig>,
    authorization: String,
}

impl Endpoint {
    pub fn new(address: SocketAddr, name: &'static str, ca: &str) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(ca));
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
        let tls = Arc::new(builder.with_root_certificates(roots).with_no_client_auth());
        Self { address, name, tls, authorization: String::new() }
    }

    /// The API server, with this identity's token.
    pub fn of(api: &Api) -> Self {
        let address = api.url().trim_start_matches("https://").parse().unwrap();
        Self {
            authorization: format!("authorization: Bearer {}\r\n", api.token()),
            ..Self::new(address, "localhost", api.ca())
        }
    }

    pub fn connect(&self) -> Connection {
        let mut socket = TcpStream::connect(self.address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(secs(90))).unwrap();
        let mut tls = ClientConnection::new(self.tls.clone(), self.name.try_into().unwrap()).unwrap();
        tls.complete_io(&mut socket).unwrap();
        Connection(BufReader::new(StreamOwned::new(tls, socket)))
    }

    pub fn connect_many(&self, count: usize) -> Vec<Connection> {
        (0..count).map(|_| self.connect()).collect()
    }

    pub fn get(&self, path: &str, accept: &str) -> Vec<u8> {
        self.encode("GET", path, &format!("accept: {accept}"), "")
    }

    /// A PATCH is a merge patch.
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Vec<u8> {
        let format = if method == "PATCH" { "merge-patch+json" } else { "json" };
        self.encode(method, path, &format!("content-type: application/{format}"), &body.to_string())
    }

    fn encode(&self, method: &str, path: &str, header: &str, body: &str) -> Vec<u8> {
        let (Self { name, authorization, .. }, length) = (self, body.len());
        format!("{method} {path} HTTP/1.1\r\nhost: {name}\r\n{authorization}{header}\r\ncontent-length: {length}\r\n\r\n{body}")
            .into_bytes()
    }
}

pub struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl Connection {
    fn send(&mut self, request: &[u8]) -> Head {
        self.0.get_mut().write_all(request).unwrap();
        self.0.get_mut().flush().unwrap();
        Head::read(&mut self.0).expect("a response")
    }

    pub fn call(&mut self, request: &[u8]) -> (u16, Vec<u8>) {
        let head = self.send(request);
        (head.code, head.body(&mut self.0))
    }

    /// Asserts success, and returns the body.
    #[track_caller]
    pub fn ok(&mut self, request: &[u8]) -> Vec<u8> {
        let (code, body) = self.call(request);
        assert!((200..300).contains(&code), "{code} {}", String::from_utf8_lossy(&body));
        body
    }

    /// The events of a watch, which has begun when this returns.
    pub fn watch(mut self, request: &[u8]) -> impl Iterator<Item = Value> + use<> {
        assert_eq!(self.send(request).code, 200);
        let mut pending = Vec::new();
        std::iter::from_fn(move || {
            loop {
                if let Some(end) = pending.iter().position(|&byte| byte == b'\n') {
                    let event = serde_json::from_slice(&pending[..end]).unwrap();
                    pending.drain(..=end);
                    return Some(event);
                }
                if !read_chunk(&mut self.0, &mut pending) {
                    return None;
                }
            }
        })
    }
}

/// Sends each request once, on whichever connection is free, and asserts success.
pub fn fan_out(connections: &mut [Connection], requests: &[Vec<u8>]) {
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        for connection in connections {
            scope.spawn(|| {
                while let Some(request) = requests.get(next.fetch_add(1, Ordering::Relaxed)) {
                    connection.ok(request);
                }
            });
        }
    });
}

/// Of a request or a response.
pub struct Head {
    /// 0 in a request.
    code: u16,
    /// None if the body comes in chunks.
    length: Option<usize>,
}

impl Head {
    /// None once the peer has gone.
    pub fn read(stream: &mut impl BufRead) -> Option<Self> {
        let mut lines = stream.lines();
        let code = lines.next()?.ok()?.split(' ').nth(1)?.parse().unwrap_or(0);
        let mut length = None;
        while let Some((name, value)) = lines.next()?.ok()?.split_once(": ") {
            if name.eq_ignore_ascii_case("content-length") {
                length = value.parse().ok();
            }
        }
        Some(Self { code, length })
    }

    pub fn body(&self, stream: &mut impl BufRead) -> Vec<u8> {
        let mut body = vec![0; self.length.unwrap_or(0)];
        stream.read_exact(&mut body).unwrap();
        while self.length.is_none() && read_chunk(stream, &mut body) {}
        body
    }
}

/// Appends one chunk, and says whether more may follow.
fn read_chunk(stream: &mut impl BufRead, body: &mut Vec<u8>) -> bool {
    let mut size = String::new();
    stream.read_line(&mut size).unwrap();
    let size = u64::from_str_radix(size.trim_end(), 16).expect("a chunk");
    stream.by_ref().take(size).read_to_end(body).unwrap();
    stream.read_exact(&mut [0; 2]).unwrap();
    size > 0
}
