//! Assembles one node's spec from its components.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use crate::components::{
    api_server, containerd, controllers, disk_maker, etcd, kube_proxy, kubelet, network_controller,
    pod_network, users_files,
};
use crate::switch::STAMP;
use crate::{
    CertificateRequest, CertificateSpec, Cluster, ComponentSpec, Facts, FileSpec, FolderSpec,
    Images, Keys, NetworkSpec, Node, NodeSpec, Probe, Renewal, Role, gates, paths, ports,
};

/// A spec being put together, with all that its parts may depend on.
pub(crate) struct Draft<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) keys: &'a Keys,
    pub(crate) node: &'a Node,
    pub(crate) facts: &'a Facts,
    pub(crate) spec: NodeSpec,
}

pub(crate) fn node_spec(cluster: &Cluster, keys: &Keys, node: &Node, facts: &Facts) -> NodeSpec {
    let Images { pause, probe, coredns } = cluster.images.clone();
    let spec = NodeSpec {
        version: facts.version,
        authority: keys.cluster_id(),
        name: node.name.clone(),
        folders: Vec::new(),
        files: Vec::new(),
        links: Vec::new(),
        certificates: Vec::new(),
        components: Vec::new(),
        images: vec![pause, probe, coredns],
        network: NetworkSpec { sysctls: BTreeMap::new(), overlay: None, controller: None },
        api_servers: api_servers(cluster, node),
        mirrors: Vec::new(),
        approves: Vec::new(),
        virtual_addresses: Vec::new(),
        restored_at: cluster.restored_at,
        launchers: Vec::new(),
        users_files: Vec::new(),
    };
    let mut draft = Draft { cluster, keys, node, facts, spec };
    // Searchable by all, since etcd's own folder is inside.
    draft.folder(paths::CONFIG, 0o711, 0);
    draft.file(paths::CA, &keys.trusted_authorities());
    if keys.has_later_ca() {
        draft.file(paths::CLUSTER_ID, &keys.cluster_id());
    }
    draft.file(paths::TRUST_BUNDLE, cluster.config.trust_bundle.as_deref().unwrap_or_default());
    if node.role == Role::Master {
        draft.file(&cluster_authority(), &keys.cluster.bundle());
        etcd::add(&mut draft);
        api_server::add(&mut draft);
        controllers::add(&mut draft);
    }
    pod_network::add(&mut draft);
    containerd::add(&mut draft);
    kubelet::add(&mut draft);
    kube_proxy::add(&mut draft);
    disk_maker::add(&mut draft);
    network_controller::add(&mut draft);
    users_files::add(&mut draft);
    for component in &mut draft.spec.components {
        add_reasons_to_restart(component, cluster, keys);
    }
    draft.spec
}

/// A cluster has none of these before its first upgrade, restore or rotation, so a newer slipway
/// restarts nothing in it.
fn add_reasons_to_restart(component: &mut ComponentSpec, cluster: &Cluster, keys: &Keys) {
    let ComponentSpec { name, env, inputs, .. } = component;
    env.extend(cluster.stamps.get(name).map(|stamp| (STAMP.to_owned(), stamp.clone())));
    if ["etcd", "containerd"].contains(&name.as_str()) {
        return;
    }
    // Each client of the API has a cache that a restore outdates, and reads the CA only at its start.
    env.extend(cluster.restored_at.map(|at| ("SLIPWAY_RESTORE".to_owned(), at.to_string())));
    inputs.extend(keys.has_later_ca().then(|| paths::CA.to_owned()));
    let tokens = keys.token_stamp().filter(|_| name == kubelet::NAME);
    env.extend(tokens.map(|stamp| ("SLIPWAY_TOKENS".to_owned(), stamp.to_owned())));
}

/// A master prefers itself. Workers start at different masters, which spreads the load.
fn api_servers(cluster: &Cluster, node: &Node) -> Vec<SocketAddr> {
    let mut masters: Vec<_> = cluster.masters().collect();
    let place = cluster.nodes.iter().position(|other| other == node).unwrap_or_default();
    let first = masters.iter().position(|master| *master == node);
    let first = first.or(place.checked_rem(masters.len())).unwrap_or_default();
    masters.rotate_left(first);
    masters.iter().map(|master| SocketAddr::new(master.address, ports::API)).collect()
}

pub(crate) fn cluster_authority() -> String {
    paths::SIGNING_CA.to_owned()
}

impl Draft<'_> {
    pub(crate) fn folder(&mut self, path: &str, mode: u32, owner: u32) {
        self.spec.folders.push(FolderSpec { path: path.to_owned(), mode, owner });
    }

    /// Returns the path, for a flag to name.
    pub(crate) fn file(&mut self, path: &str, content: &str) -> String {
        self.spec.files.push(FileSpec::new(path, content));
        path.to_owned()
    }

    pub(crate) fn json_file(&mut self, path: &str, content: &serde_json::Value) -> String {
        self.file(path, &format!("{content:#}\n"))
    }

    /// Each master's last a little less than the one's before, since a renewal restarts its API server.
    pub(crate) fn client(&self, user: &str, group: Option<&str>) -> CertificateRequest {
        let lifetime = self.cluster.config.kubernetes.certificate_lifetime;
        let place = (0..10).zip(self.cluster.masters()).find(|(_, it)| it.name == self.node.name);
        let less = lifetime / 100 * place.map_or(0, |(place, _)| place);
        CertificateRequest::client(user, group, lifetime - less)
    }

    /// Returns the path, for a flag to name.
    pub(crate) fn certificate(
        &mut self,
        path: &str,
        authority: &str,
        request: CertificateRequest,
    ) -> String {
        self.spec.certificates.push(CertificateSpec {
            path: path.to_owned(),
            owner: 0,
            authority: authority.to_owned(),
            request,
            renewal: Renewal::Early,
        });
        path.to_owned()
    }
}

/// Flags by name, so that a user's own can replace ours.
pub(crate) type Flags = BTreeMap<String, String>;

macro_rules! flags {
    ($($name:literal => $value:expr),* $(,)?) => {
        $crate::node_spec::Flags::from([$(($name.to_owned(), $value.to_string())),*])
    };
}
pub(crate) use flags;

impl ComponentSpec {
    /// Runs as root once its files are written, and restarts when a file that a flag names changes.
    pub(crate) fn new(name: &str, flags: &Flags, probe: Probe) -> Self {
        let mut inputs: Vec<_> =
            flags.values().filter(|value| value.starts_with(paths::CONFIG)).cloned().collect();
        inputs.sort();
        inputs.dedup();
        Self {
            name: name.to_owned(),
            program: None,
            args: flags.iter().map(|(name, value)| format!("--{name}={value}")).collect(),
            env: BTreeMap::from([
                ("PATH".to_owned(), search_path()),
                // For the iptables that the kubelet and CNI plugins run.
                ("XTABLES_LIBDIR".to_owned(), paths::IPTABLES_EXTENSIONS.to_owned()),
            ]),
            env_file: None,
            user: 0,
            inputs,
            after: vec![gates::FILES.to_owned()],
            stops_with: None,
            probe,
            needs_data: None,
        }
    }

    pub(crate) fn after(mut self, names: &[&str]) -> Self {
        self.after.extend(names.iter().map(|name| (*name).to_owned()));
        self
    }

    pub(crate) fn restarts_on(mut self, path: &str) -> Self {
        self.inputs.push(path.to_owned());
        self
    }
}

/// The host's folders come last, and supply optional helpers such as `mount.nfs`.
fn search_path() -> String {
    format!("{}:{}:/usr/sbin:/usr/bin:/sbin:/bin", paths::HOST_TOOLS, paths::BIN)
}

pub(crate) fn comma_separated<T: ToString>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(",")
}
