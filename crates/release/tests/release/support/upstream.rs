//! The upstream projects' downloads on loopback, and the built-in recipes pointed at them.

use serde_json::{Value, json};
use slipway_registry::Digest;
use slipway_release::{Recipe, host_architecture};

use super::files::{program, tgz};
use super::server::Server;

/// The versions of Kubernetes, etcd, containerd and CoreDNS that most tests build.
pub(crate) const USUAL: [&str; 4] = ["1.34.11", "3.5.33", "2.1.9", "1.12.1"];

pub(crate) fn kubernetes_path(name: &str) -> String {
    path_in(USUAL[0], name)
}

pub(crate) fn path_in(version: &str, name: &str) -> String {
    format!("/dl.k8s.io/release/v{version}/bin/linux/{}/{name}", host_architecture())
}

/// Paths and archive members are spelled out here as the projects publish them, not taken from
/// the recipe, so that a mistake in the recipe shows.
pub(crate) fn publish(server: &Server, [kubernetes, etcd, containerd, coredns]: [&str; 4]) {
    let arch = host_architecture();
    let hash = |path: &str| Digest::of(&server.get(path)).hex().to_owned();
    for name in "kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubectl"
        .split(' ')
    {
        let path = path_in(kubernetes, name);
        server.put(&path, program(&name.repeat(1000)));
        server.put(&format!("{path}.sha256"), hash(&path));
    }
    let github = |project, version, file: &str| {
        format!("/github.com/{project}/releases/download/v{version}/{file}")
    };
    let archive = |folder: &str, names: &str| {
        let paths: Vec<_> = names.split(' ').map(|name| format!("{folder}{name}")).collect();
        tgz(&paths.iter().map(|path| (path.as_str(), program(path))).collect::<Vec<_>>())
    };
    let with_sums = |project, version, file: &str, sums: &str, content: Vec<u8>| {
        let path = github(project, version, file);
        server.put(&path, content);
        server.put(&github(project, version, sums), format!("{}  {file}\n", hash(&path)));
    };
    let folder = format!("etcd-v{etcd}-linux-{arch}");
    let content = archive(&format!("{folder}/"), "etcd etcdctl etcdutl README.md");
    with_sums("etcd-io/etcd", etcd, &format!("{folder}.tar.gz"), "SHA256SUMS", content);
    let file = format!("containerd-static-{containerd}-linux-{arch}.tar.gz");
    let content = archive("bin/", "containerd containerd-stress containerd-shim-runc-v2 ctr");
    with_sums("containerd/containerd", containerd, &file, &format!("{file}.sha256sum"), content);
    server.put(&github("opencontainers/runc", "1.4.3", &format!("runc.{arch}")), program("runc"));
    let file = format!("cni-plugins-linux-{arch}-v1.9.1.tgz");
    let members = "bandwidth bridge dhcp host-local loopback portmap ptp";
    server.put(&github("containernetworking/plugins", "1.9.1", &file), archive("./", members));
    let file = format!("coredns_{coredns}_linux_{arch}.tgz");
    with_sums("coredns/coredns", coredns, &file, &format!("{file}.sha256"), archive("", "coredns"));
}

/// A built-in recipe's upstream sources alone, with the server's address and hashes.
pub(crate) fn components(server: &Server, version: Option<&str>) -> Vec<Value> {
    let arch = host_architecture();
    let recipe = json!(Recipe::builtin(version).unwrap());
    let mut components = recipe["components"].as_array().unwrap().clone();
    components.retain(|component| component["sources"][0]["upstream"].is_object());
    for component in &mut components {
        component["sources"].as_array_mut().unwrap().truncate(1);
        let upstream = &mut component["sources"][0]["upstream"];
        let version = upstream["version"].as_str().unwrap().to_owned();
        for download in upstream["downloads"].as_array_mut().unwrap() {
            if download["sha256"] != json!({}) {
                let path = download["url"].as_str().unwrap().strip_prefix("https:/").unwrap();
                let file = server.get(&path.replace("{version}", &version).replace("{arch}", arch));
                download["sha256"] = json!({arch: Digest::of(&file).hex()});
            }
            for field in ["url", "checksums"] {
                if let Some(path) =
                    download[field].as_str().and_then(|it| it.strip_prefix("https:/"))
                {
                    download[field] = json!(format!("{}{path}", server.url));
                }
            }
        }
    }
    components
}
