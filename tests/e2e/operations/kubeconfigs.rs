//! A kubeconfig that works for kubectl works for Orderly.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc;
use std::thread;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

use crate::support::*;

/// The kubeconfig of `api`, with fields merged into its cluster, and this user.
fn config(api: &Api, cluster: Value, user: Value) -> Value {
    let mut config = yaml(&fs::read_to_string(api.kubeconfig()).unwrap());
    config["clusters"][0]["cluster"] = merged(config["clusters"][0]["cluster"].take(), cluster);
    config["users"][0]["user"] = user;
    config
}

fn saved(config: &Value) -> String {
    scratch_file("kubeconfig", config.to_string())
}

/// A namespace with one ConfigMap.
fn stage(cluster: &Api) -> Namespace {
    let ns = cluster.namespace("kubeconfig");
    ns.make("configmap/a");
    ns
}

const PREVIEW: &str = "delete --dry-run -f -";
const FILE: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

fn by_orderly(kubeconfig: &str) -> Run {
    orderly(PREVIEW).stdin(FILE).env("KUBECONFIG", kubeconfig).env("PATH", Tool::Kubectl.path().parent().unwrap())
}

fn by_kubectl(kubeconfig: &str) -> Run {
    tool(Tool::Kubectl, "get configmap a").env("KUBECONFIG", kubeconfig)
}

#[track_caller]
fn assert_both_work(kubeconfig: &str) {
    let plan = by_orderly(kubeconfig).ok();
    assert!(plan.contains("1 object"), "{plan}");
    by_kubectl(kubeconfig).ok();
}

fn wrapped(pem: &str) -> String {
    let encoded = BASE64_STANDARD.encode(pem);
    encoded.as_bytes().chunks(76).map(|line| String::from_utf8_lossy(line) + "\n").collect()
}

/// A user whose plugin gives each status in turn, and then the last. Also counts the plugin's runs.
fn plugin(statuses: &[Value]) -> (Value, impl Fn() -> usize + use<>) {
    let (version, runs) = ("client.authentication.k8s.io/v1", scratch_file("runs", ""));
    let answers =
        statuses.iter().map(|status| json!({"apiVersion": version, "kind": "ExecCredential", "status": status}));
    let script = r#"read -r done < "$RUNS"; echo "x$done" > "$RUNS"
        while [ -n "$done" ] && [ $# -gt 1 ]; do shift; done=${done#x}; done; printf %s "$1""#;
    let args: Vec<_> =
        ["-c", script, "plugin"].map(str::to_owned).into_iter().chain(answers.map(|it| it.to_string())).collect();
    let exec = json!({
        "apiVersion": version, "command": "/bin/sh", "args": args, "interactiveMode": "Never",
        "env": [{"name": "RUNS", "value": runs}],
    });
    (json!({"exec": exec}), move || fs::read_to_string(&runs).unwrap().trim().len())
}

#[test]
fn files_are_merged_and_read_as_kubectl_does() {
    let ns = stage(shared());
    let (good, token) = (ns.kubeconfig(), json!({"token": ns.token()}));
    let absent = scratch_dir().join("absent").display().to_string();
    let blank = scratch_file("blank", "apiVersion: v1\nkind: Config\nclusters: null\ncurrent-context: \"\"\n");
    let token_file = scratch_file("token", format!("{}\n", ns.token()));
    let beside = saved(&config(&ns, json!({}), json!({"token": "", "tokenFile": "beside"})));
    fs::copy(&token_file, std::path::Path::new(&beside).with_file_name("beside")).unwrap();

    for kubeconfig in [
        format!("{absent}:{good}"),
        format!("{blank}:{}::{good}", scratch_file("empty", "")),
        saved(&config(&ns, json!({}), json!({"tokenFile": token_file}))),
        saved(&config(&ns, json!({}), json!({"token": "stale", "tokenFile": token_file}))),
        beside,
        saved(&config(&ns, json!({"certificate-authority-data": wrapped(ns.ca())}), token)),
    ] {
        assert_both_work(&kubeconfig);
    }
    // No other cluster stands in for one that was named.
    by_orderly(&absent).env("KUBERNETES_SERVICE_HOST", "127.0.0.1").fails(3, "there is no file");
    by_orderly(&good).args(["--kubeconfig", &absent]).fails(3, "there is no file");
    by_orderly(&format!("{}:{good}", scratch_file("broken", "users: ["))).fails(3, "broken: not valid at line");
}

#[test]
fn a_plugin_runs_once_and_again_only_when_its_token_has_expired() {
    let ns = stage(shared());
    let until = |time: &str| json!({"token": ns.token(), "expirationTimestamp": time});
    let expired = json!({"token": "stale", "expirationTimestamp": "2001-01-01T00:00:00Z"});
    for (statuses, wanted) in [
        (vec![json!({"token": ns.token()})], 1),
        (vec![until("2999-01-01T00:00:00Z")], 1),
        (vec![expired, until("2999-01-01T00:00:00+02:00")], 2),
    ] {
        let (user, runs) = plugin(&statuses);
        let kubeconfig = saved(&config(&ns, json!({}), user));
        by_orderly(&kubeconfig).ok();
        assert_eq!(runs(), wanted);
        by_kubectl(&kubeconfig).ok();
    }
}

#[test]
fn a_plugin_that_fails_is_not_quoted() {
    for (script, why) in [("echo hunter2; exit 7", "failed (exit status: 7)"), ("echo hunter2", "did not print")] {
        let command = scratch_file("login", format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(&command, fs::Permissions::from_mode(0o700)).unwrap();
        let user = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": command}});
        let output = by_orderly(&saved(&config(shared(), json!({}), user))).fails(1, why);
        assert!(!output.says("hunter2"), "{output}");
    }
}

#[test]
fn an_expired_oidc_token_is_refreshed_and_kubectl_stays_logged_in() {
    let ns = stage(shared());
    ns.make("serviceaccount/person");
    ns.grant(&format!("system:serviceaccount:{ns}:person"), "*", "*");
    // Any JWT that the API server accepts will do.
    let fresh = ns.as_service_account("person").token().to_owned();
    let issuer = Server::https(|_| Response::new(404, ""));
    let endpoint = format!("{}/token", issuer.url);
    issuer.answer(move |request| match &*request.path {
        "/token" => Response::json(200, &json!({"access_token": "a", "id_token": fresh, "refresh_token": "second"})),
        _ => Response::json(200, &json!({"token_endpoint": endpoint})),
    });
    let provider = json!({"name": "oidc", "config": {
        "idp-issuer-url": issuer.url, "idp-certificate-authority-data": BASE64_STANDARD.encode(&issuer.ca),
        "client-id": "cli", "refresh-token": "first",
        "id-token": format!("e30.{}.e30", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1000}"#)),
    }});
    let config = config(&ns, json!({}), json!({"auth-provider": provider}));
    let kubeconfig = saved(&config);

    by_orderly(&kubeconfig).env("PATH", scratch_dir()).fails(1, "kubectl, which refreshes it, cannot be run");
    assert_both_work(&kubeconfig);
    by_orderly(&kubeconfig).env("PATH", scratch_dir()).ok();

    assert_eq!(issuer.requests().iter().filter(|request| request.path == "/token").count(), 1);
    assert!(fs::read_to_string(&kubeconfig).unwrap().contains("refresh-token: second"));
    issuer.stop();
    by_orderly(&saved(&config)).fails(1, "kubectl could not refresh it");
}

fn self_signed(name: &str) -> Identity {
    let (mut params, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    Identity { cert: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
}

/// On a cluster of its own, since it needs other flags for the API server.
#[test]
fn certificates_are_accepted_and_refused_as_by_kubectl() {
    let (own, clients) = (self_signed("own.test"), Authority::generate());
    let (cert, key) = (scratch_file("own.crt", &own.cert), scratch_file("own.key", &own.key));
    let cluster = Cluster::start_with(&format!(
        "--tls-sni-cert-key={cert},{key}:own.test,other.test --client-ca-file={}",
        scratch_file("clients.crt", clients.pem())
    ));
    let ns = stage(&cluster);
    let trusting = |pem: &str, name: &str| {
        let fields = json!({"certificate-authority-data": BASE64_STANDARD.encode(pem), "tls-server-name": name});
        saved(&config(&ns, fields, json!({"token": ns.token()})))
    };

    assert_both_work(&trusting(&own.cert, "own.test"));
    assert_both_work(&trusting(&format!("{}{}", own.cert, ns.ca()), "localhost"));
    for kubeconfig in [
        trusting(&own.cert, "other.test"),
        trusting(&own.cert, "localhost"),
        trusting(&self_signed("own.test").cert, "own.test"),
        trusting(ns.ca(), "own.test"),
    ] {
        by_orderly(&kubeconfig).fails(3, "invalid peer certificate");
        by_kubectl(&kubeconfig).fails(1, "x509");
    }

    let client = clients.issue(&["person"]);
    ns.grant("person", "*", "*");
    let user = json!({"client-certificate-data": wrapped(&client.cert), "client-key-data": wrapped(&client.key)});
    let (spare, runs) = plugin(&[json!({"token": "unused"})]);
    assert_both_work(&saved(&config(&ns, json!({}), merged(user, spare))));
    assert_eq!(runs(), 0, "a certificate comes before a plugin");
    let (user, runs) = plugin(&[json!({"clientCertificateData": client.cert, "clientKeyData": client.key})]);
    assert_both_work(&saved(&config(&ns, json!({}), user)));
    assert_eq!(runs(), 2, "once for each tool");
}

/// Answers a SOCKS5 or an HTTP client's request for a tunnel, and gives what it said.
fn greet(client: &mut TcpStream) -> io::Result<String> {
    let mut first = [0];
    client.peek(&mut first)?;
    if first == [5] {
        client.read_exact(&mut [0; 3])?;
        client.write_all(&[5, 0])?;
        client.read_exact(&mut [0; 10])?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        return Ok("SOCKS".to_owned());
    }
    let head = BufReader::new(&*client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    Ok(head)
}

#[test]
fn the_proxy_of_a_kubeconfig_is_used() {
    let (ns, port) = (stage(shared()), Port::claim());
    let (listener, (heard, greetings)) = (TcpListener::bind(port.address()).unwrap(), mpsc::channel());
    let upstream = ns.url().trim_start_matches("https://").to_owned();
    thread::spawn(move || {
        for mut client in listener.incoming().map_while(Result::ok) {
            let Ok(greeting) = greet(&mut client) else { continue };
            heard.send(greeting).unwrap();
            let server = TcpStream::connect(&upstream).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                thread::spawn(move || io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write)));
            }
        }
    });

    let login = format!("Basic {}", BASE64_STANDARD.encode("me:p@ss"));
    for (url, wanted) in [(format!("http://me:p%40ss@{port}"), &*login), (format!("socks5://{port}"), "SOCKS")] {
        let kubeconfig = saved(&config(&ns, json!({"proxy-url": url}), json!({"token": ns.token()})));
        by_orderly(&kubeconfig).ok();
        assert!(greetings.try_iter().collect::<Vec<_>>().iter().any(|greeting| greeting.contains(wanted)), "{url}");
        by_kubectl(&kubeconfig).ok();
        assert!(greetings.try_iter().collect::<Vec<_>>().iter().any(|greeting| greeting.contains(wanted)), "{url}");
    }
}
