//! The container images that kubeadm would pull, made from the host image's own programs.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::image::{COREDNS, EARLIER, EARLIER_PREFIX, KUBERNETES, PREFIX};
use crate::command::{QUICK, SLOW};
use crate::debian::Tree;
use crate::sweeper::Scratch;
use crate::{Result, Run, files};

/// A name that can never resolve: an image that was not imported fails, and is not pulled.
pub(super) const REPOSITORY: &str = "testbed.invalid";
pub(super) const ETCD_TAG: &str = "3.5.16-0";
pub(super) const BUSYBOX_TAG: &str = "1";

/// Run in the tree with programs as arguments: copies them and their libraries to `/layer`.
/// The loader is copied by name, since `ldd` omits it for Go programs that need nothing else.
const COLLECT: &str = r#"
    mkdir -p /layer/bin /layer/etc /layer/lib /layer/lib64
    mkdir -m 1777 /layer/tmp
    cp "$@" /layer/bin
    cp /lib64/ld-linux-x86-64.so.2 /layer/lib64
    for library in $(ldd "$@" | sed -n 's/.* => \(\/[^ ]*\) .*/\1/p'); do
        cp "$library" /layer/lib
    done
"#;

#[derive(Hash)]
pub(super) struct Container {
    name: &'static str,
    tag: String,
    /// Paths in the host image. In the container they are all in `/bin`.
    programs: Vec<String>,
    entrypoint: &'static [&'static str],
    pub(super) control_plane_only: bool,
}

pub(super) fn all() -> Vec<Container> {
    let others = [
        packaged("busybox", BUSYBOX_TAG, "/bin/busybox"),
        // Never started, but kubeadm's preflight would try to pull it.
        packaged("coredns", &format!("v{COREDNS}"), &format!("{PREFIX}/bin/coredns")),
        control_plane(packaged("etcd", ETCD_TAG, "/opt/etcd/usr/bin/etcd")),
    ];
    of_version(KUBERNETES, PREFIX, "3.10.1").into_iter().chain(others).collect()
}

pub(super) fn earlier() -> Vec<Container> {
    of_version(EARLIER, EARLIER_PREFIX, "3.10")
}

fn of_version(version: &str, prefix: &str, pause_tag: &str) -> Vec<Container> {
    let conda = |name| packaged(name, &format!("v{version}"), &format!("{prefix}/bin/{name}"));
    let mut proxy = conda("kube-proxy");
    proxy.programs.push("/usr/sbin/nft".into());
    vec![
        Container {
            entrypoint: &["/bin/catatonit", "-P"],
            ..packaged("pause", pause_tag, "/usr/bin/catatonit")
        },
        proxy,
        control_plane(conda("kube-apiserver")),
        control_plane(conda("kube-controller-manager")),
        control_plane(conda("kube-scheduler")),
    ]
}

fn packaged(name: &'static str, tag: &str, program: &str) -> Container {
    Container {
        name,
        tag: tag.into(),
        programs: vec![program.into()],
        entrypoint: &[],
        control_plane_only: false,
    }
}

fn control_plane(container: Container) -> Container {
    Container { control_plane_only: true, ..container }
}

impl Container {
    /// Where a host finds the image, in the format of `docker save`.
    pub(super) fn archive(&self) -> String {
        format!("/opt/images/{}-{}.tar", self.name, self.tag)
    }

    pub(super) fn build(&self, tree: &Tree) -> Result {
        let parts = Scratch::new()?;
        tree.shell(&format!("set -- {}\n{COLLECT}", self.programs.join(" ")))?;
        // kubeadm starts kube-proxy by this path, and the rest through PATH.
        files::symlink("../../bin", tree.path("/layer/usr/local/bin"))?;
        pack(&tree.path("/layer"), &parts.join("layer.tar"))?;
        files::remove_tree(tree.path("/layer"))?;

        let sum = Command::new("sha256sum").arg(parts.join("layer.tar")).run(QUICK)?;
        let digest: String = sum.chars().take_while(char::is_ascii_hexdigit).collect();
        let config = json!({
            "os": "linux",
            "architecture": "amd64",
            "config": {"Env": ["PATH=/bin"], "Entrypoint": self.entrypoint},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
        });
        let manifest = json!([{
            "RepoTags": [format!("{REPOSITORY}/{}:{}", self.name, self.tag)],
            "Config": "config.json",
            "Layers": ["layer.tar"],
        }]);
        files::write(parts.join("config.json"), config.to_string())?;
        files::write(parts.join("manifest.json"), manifest.to_string())?;
        files::make_dir(tree.path("/opt/images"))?;
        pack(parts.path(), &tree.path(&self.archive()))
    }
}

fn pack(folder: &Path, archive: &Path) -> Result {
    let mut tar = Command::new("tar");
    tar.args(["--create", r"--transform=s,^\./,,S", "--file"]).arg(archive);
    tar.arg("--directory").arg(folder).arg(".").run(SLOW).map(drop)
}
