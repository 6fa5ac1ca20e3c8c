//! The files of `causes/`.
//!
//! Many patterns come from reports or from memory, and have not been checked against the source of
//! the program that prints them. That holds for Azure, GCP, IBM Cloud, oVirt, Nutanix, k3s, CRI-O,
//! Docker, Ansible, package managers, the agent-based and Cluster API installers, and third-party
//! network plugins.

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$((concat!($name, ".toml"), include_str!(concat!("../../causes/", $name, ".toml")))),*]
    };
}

pub(super) const FILES: &[(&str, &str)] = files![
    "access",
    "cloud-account",
    "cloud-resources",
    "config",
    "control-plane",
    "dns",
    "etcd",
    "gather",
    "ignition",
    "installer",
    "local-tools",
    "network",
    "node-identity",
    "node-join",
    "node-kernel",
    "node-resources",
    "node-state",
    "noise",
    "packages",
    "proxy",
    "registry",
    "release",
    "results",
    "runtime",
    "slipway",
    "statements",
    "symptoms",
    "tls",
    "vsphere",
];

#[cfg(test)]
mod tests {
    #[test]
    fn every_file_is_built_in() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/causes")).unwrap();
        assert_eq!(folder.count(), super::FILES.len());
    }
}
