//! What a scheduler and a kubelet would do. A program runs only while its Pod does, and with that Pod's token.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::objects;
use crate::support::*;

/// It stops when it is dropped.
type Container = Box<dyn Send>;
/// Gets the Pod's identity, and the Pod.
type Image = Box<dyn Fn(&Api, &Value) -> Container + Send>;

pub struct Node {
    images: Arc<Mutex<HashMap<String, Image>>>,
    /// The newest of each image.
    processes: Arc<Mutex<HashMap<String, Weak<Process>>>>,
    logs: PathBuf,
    _kubelet: Background,
}

impl Node {
    pub fn start(api: &Api, logs: &Path) -> Self {
        let images = Arc::<Mutex<HashMap<String, Image>>>::default();
        let mut kubelet = Kubelet { api: api.within(""), images: images.clone(), running: HashMap::new() };
        Self { images, processes: Arc::default(), logs: logs.to_owned(), _kubelet: repeat(move || kubelet.sync()) }
    }

    /// Says what a Pod with this image runs. Pods of other images run nothing, and are ready.
    pub fn add_image<C: Send + 'static>(&self, name: &str, start: impl Fn(&Api, &Value) -> C + Send + 'static) {
        self.images.lock().insert(objects::image(name), Box::new(move |api, pod| Box::new(start(api, pod))));
    }

    /// The same for a local process.
    pub fn add_program(&self, name: &'static str, command: impl Fn() -> Run + Send + 'static) {
        let (log, processes) = (self.logs.join(format!("{name}.log")), self.processes.clone());
        self.add_image(name, move |api, _| {
            let process = Arc::new(command().env("KUBECONFIG", api.kubeconfig()).log_to(log.clone()).spawn());
            processes.lock().insert(name.to_owned(), Arc::downgrade(&process));
            process
        });
    }

    /// Do not keep it: the process ends only when the last holder lets go.
    pub fn process(&self, name: &str) -> Option<Arc<Process>> {
        self.processes.lock().get(name)?.upgrade()
    }

    /// Waits until the program listens there.
    pub fn wait_listening(&self, name: &str, address: std::net::SocketAddr) {
        let process = eventually(&format!("{name} has a Pod"), || self.process(name));
        process.wait_until(&format!("{name} listens"), || std::net::TcpStream::connect(address));
    }
}

struct Kubelet {
    api: Api,
    images: Arc<Mutex<HashMap<String, Image>>>,
    /// By the Pod's UID.
    running: HashMap<String, Option<Container>>,
}

impl Kubelet {
    /// What fails is tried again on the next round.
    fn sync(&mut self) {
        let Ok(pods) = self.api.try_select("pod", "") else { return };
        self.running.retain(|uid, _| pods.iter().any(|pod| pod.uid() == uid && !pod.is_deleting()));
        for pod in &pods {
            let (api, target) = (self.api.within(pod.text("/metadata/namespace")), format!("pod/{}", pod.name()));
            if pod.is_deleting() {
                api.try_delete_with(&target, "gracePeriodSeconds: 0").check().ok();
            } else if !self.running.contains_key(pod.uid()) {
                self.run(&api, &target, pod).ok();
            }
        }
    }

    fn run(&mut self, api: &Api, target: &str, pod: &Value) -> Result<(), String> {
        // Once bound, a deleted Pod stays until its process has ended.
        if pod.text("/spec/nodeName").is_empty() {
            let binding = json!({"metadata": {"name": pod.name()}, "target": {"name": "local"}});
            api.request("POST", &api.path(&format!("{target}/binding")), &binding).check()?;
        }
        let status = match pod.text("/spec/restartPolicy") {
            "Always" => "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}",
            _ => "status: {phase: Succeeded}",
        };
        api.try_patch(&format!("{target}/status"), status).check()?;

        let container = match self.images.lock().get(pod.text("/spec/containers/0/image")) {
            Some(start) => {
                let path = api.path(&format!("serviceaccount/{}/token", pod.text("/spec/serviceAccountName")));
                let token = api.request("POST", &path, &json!({"spec": {"boundObjectRef": pod.reference()}}));
                Some(start(&api.with_token(token.result()?.text("/status/token")), pod))
            }
            None => None,
        };
        self.running.insert(pod.uid().to_owned(), container);
        Ok(())
    }
}
