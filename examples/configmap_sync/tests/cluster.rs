//! A real control plane on loopback: `etcd`, `kube-apiserver` and `kubectl proxy`, from PATH.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::Agent;

use crate::controller::{Tree, http};
use crate::process::{Process, eventually};

const TOKEN: &str = "test-token";

/// The processes come first, so that they end before their files are removed.
pub struct Cluster {
    proxy: Option<Process>,
    server: Option<Process>,
    etcd: Option<Process>,
    home: TempDir,
    etcd_port: u16,
    peer_port: u16,
    server_port: u16,
    http: Agent,
    /// The proxy's address.
    pub url: String,
}

impl Cluster {
    pub fn start() -> Self {
        let [etcd_port, peer_port, server_port] = [(); 3]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|listener| listener.local_addr().unwrap().port());
        let mut cluster = Self {
            proxy: None,
            server: None,
            etcd: None,
            home: TempDir::new().unwrap(),
            etcd_port,
            peer_port,
            server_port,
            http: http(),
            url: String::new(),
        };
        cluster.start_etcd();
        cluster.start_server();
        cluster.start_proxy();
        cluster.wait_until_ready();
        cluster
    }

    /// Kills the API server, which cuts every watch and loses the events that it had kept.
    pub fn restart_server(&mut self) {
        self.server = None;
        self.start_server();
        self.wait_until_ready();
    }

    /// Starts again on an empty database, whose versions count from the beginning.
    pub fn lose_database(&mut self) {
        (self.server, self.etcd) = (None, None);
        fs::remove_dir_all(self.home.path().join("etcd")).unwrap();
        self.start_etcd();
        self.restart_server();
    }

    /// Runs a program with none of the user's settings, so that it knows no other cluster.
    fn run(&self, program: &str, args: &[&str]) -> Process {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.home).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap());
        Process::start(command.env("HOME", self.home.path()))
    }

    fn start_etcd(&mut self) {
        let clients = format!("http://127.0.0.1:{}", self.etcd_port);
        let peers = format!("http://127.0.0.1:{}", self.peer_port);
        let args = [
            "--data-dir=etcd",
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
            &format!("--initial-advertise-peer-urls={peers}"),
            &format!("--initial-cluster=default={peers}"),
        ];
        self.etcd = Some(self.run("etcd", &args));
        wait_for_port("etcd", self.etcd_port);
    }

    fn start_server(&mut self) {
        let tokens = format!("{TOKEN},admin,admin,system:masters\n");
        fs::write(self.home.path().join("tokens.csv"), tokens).unwrap();
        let args = [
            &format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_port),
            &format!("--secure-port={}", self.server_port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--token-auth-file=tokens.csv",
            "--cert-dir=certs",
            // The server makes this key for TLS before it looks for one to sign tokens with.
            "--service-account-key-file=certs/apiserver.key",
            "--service-account-signing-key-file=certs/apiserver.key",
            "--service-account-issuer=https://127.0.0.1",
        ];
        self.server = Some(self.run("kube-apiserver", &args));
        wait_for_port("kube-apiserver", self.server_port);
    }

    fn start_proxy(&mut self) {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://127.0.0.1:{}", self.server_port),
                "certificate-authority": "certs/apiserver.crt",
            }}],
        });
        fs::write(self.home.path().join("kubeconfig"), config.to_string()).unwrap();
        let key = self.home.path().join("certs/apiserver.key");
        eventually("the server's key pair", || key.exists().then_some(()));
        let proxy = self.run("kubectl", &["--kubeconfig=kubeconfig", "proxy", "--port=0"]);
        self.url = format!("http://{}", proxy.line_after("Starting to serve on "));
        self.proxy = Some(proxy);
    }

    fn wait_until_ready(&self) {
        for path in ["readyz", "api/v1/configmaps?limit=1"] {
            eventually(path, || self.http.get(format!("{}/{path}", self.url)).call().ok());
        }
    }

    pub fn create_namespace(&self, name: &str) {
        let request = self.http.post(format!("{}/api/v1/namespaces", self.url));
        request.send_json(json!({"metadata": {"name": name}})).unwrap();
    }

    pub fn create(&self, namespace: &str, name: &str, mut configmap: Value) {
        configmap["metadata"] = json!({"name": name});
        let request = self.http.post(self.configmaps(namespace));
        request.send_json(configmap).unwrap();
    }

    /// Applies a merge patch, in which `null` removes a key.
    pub fn edit(&self, namespace: &str, name: &str, patch: Value) {
        let request = self.http.patch(format!("{}/{name}", self.configmaps(namespace)));
        let request = request.content_type("application/merge-patch+json");
        request.send(patch.to_string()).unwrap();
    }

    pub fn delete(&self, namespace: &str, name: &str) {
        let request = self.http.delete(format!("{}/{name}", self.configmaps(namespace)));
        request.call().unwrap();
    }

    fn configmaps(&self, namespace: &str) -> String {
        format!("{}/api/v1/namespaces/{namespace}/configmaps", self.url)
    }

    /// The files that the cluster's ConfigMaps stand for, its own among them.
    pub fn files(&self) -> Tree {
        let request = self.http.get(format!("{}/api/v1/configmaps", self.url));
        let list: Value = request.call().unwrap().body_mut().read_json().unwrap();
        let mut tree = Tree::new();
        for item in list["items"].as_array().unwrap() {
            let part = |field: &str| item["metadata"][field].as_str().unwrap();
            let folder = format!("{}/{}/", part("namespace"), part("name"));
            let values = |field: &str| {
                let entries = item[field].as_object().into_iter().flatten();
                entries.map(|(key, value)| (format!("{folder}{key}"), value.as_str().unwrap()))
            };
            let before = tree.len();
            tree.extend(values("data").map(|(path, text)| (path, text.into())));
            let decode = |text| BASE64_STANDARD.decode(text).unwrap();
            tree.extend(values("binaryData").map(|(path, text)| (path, decode(text))));
            if tree.len() == before {
                tree.insert(folder, Vec::new());
            }
        }
        tree
    }
}

fn wait_for_port(program: &str, port: u16) {
    eventually(program, || TcpStream::connect(("127.0.0.1", port)).ok());
}
