//! Single connections to a replica, for tests that need to control each byte and its source address.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpStream},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tokio::net::TcpSocket;

use crate::{
    http::RUNTIME,
    object::Object,
    pki::{certificates, provider},
    replica::Replica,
    wait::PATIENCE,
};

/// Lets this process open more connections than a replica accepts.
pub fn allow_many_connections() {
    let files = getrlimit(Resource::Nofile);
    let current = files.current.map(|current| current.max(8192));
    setrlimit(Resource::Nofile, Rlimit { current, ..files }).expect("this needs `ulimit -Hn` of 8192");
}

/// What comes before a POST's body of this length.
pub fn request_head(path: &str, length: usize) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: orderly\r\ncontent-length: {length}\r\n\r\n")
}

pub struct Connection(StreamOwned<ClientConnection, TcpStream>);

impl Replica {
    /// Gives a function that connects to the webhook port from `127.0.0.HOST`, and sends nothing yet.
    pub fn dialer(&self) -> impl Fn(u8) -> Connection + use<> {
        let configuration = self.api.get("mutatingwebhookconfiguration/orderly");
        let ca = BASE64_STANDARD.decode(configuration.text("/webhooks/0/clientConfig/caBundle")).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&String::from_utf8(ca).unwrap()));
        let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
        let (config, address) =
            (Arc::new(config.with_root_certificates(roots).with_no_client_auth()), self.https.address());
        move |host| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind((Ipv4Addr::new(127, 0, 0, host), 0).into()).unwrap();
            let tcp = RUNTIME.block_on(socket.connect(address)).unwrap().into_std().unwrap();
            tcp.set_nonblocking(false).unwrap();
            tcp.set_nodelay(true).unwrap();
            tcp.set_read_timeout(Some(PATIENCE)).unwrap();
            let tls = ClientConnection::new(config.clone(), "orderly.orderly-system.svc".try_into().unwrap());
            Connection(StreamOwned::new(tls.unwrap(), tcp))
        }
    }
}

impl Connection {
    /// Completes the TLS handshake first, if need be.
    pub fn send(&mut self, text: &str) -> io::Result<()> {
        self.0.write_all(text.as_bytes())?;
        self.0.flush()
    }

    /// Reads one response, and returns its status code.
    pub fn status(&mut self) -> io::Result<u16> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            let mut byte = [0];
            self.0.read_exact(&mut byte)?;
            head.push(byte[0].into());
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        self.0.read_exact(&mut vec![0; length.unwrap_or(0)])?;
        Ok(head.split(' ').nth(1).unwrap().parse().unwrap())
    }

    pub fn post(&mut self, path: &str, body: &str) -> io::Result<u16> {
        self.send(&(request_head(path, body.len()) + body))?;
        self.status()
    }

    /// Sends nothing more, and waits until the server hangs up.
    #[track_caller]
    pub fn wait_closed(mut self) {
        if let Err(error) = self.0.sock.read_to_end(&mut Vec::new()) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the server keeps the connection open");
        }
    }
}
