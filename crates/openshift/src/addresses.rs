//! Where the machines are that the installer made.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde_json::Value;
use slipway_state::read_limited;

use crate::InstallerDir;

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Debug, Default)]
pub struct Addresses {
    pub bootstrap: Option<String>,
    pub masters: Vec<String>,
}

impl InstallerDir {
    /// From Terraform's outputs, or from Cluster API's machines, which replaced those in 4.16.
    pub fn addresses(&self) -> Addresses {
        let mut found = Addresses::default();
        for folder in [&self.inner, self.dir.root()] {
            for (_, outputs) in documents(folder, "", "vars.json") {
                found.bootstrap = found.bootstrap.or(address(&outputs["bootstrap_ip"]));
                found.masters.extend(
                    outputs["control_plane_ips"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .filter_map(address),
                );
            }
            for (path, machine) in
                documents(&folder.join(".clusterapi_output"), "Machine-", ".yaml")
            {
                let all = machine["status"]["addresses"].as_array().cloned().unwrap_or_default();
                let of = |kind: &str| {
                    all.iter()
                        .filter(|it| it["type"] == kind)
                        .find_map(|it| address(&it["address"]))
                };
                match path.to_string_lossy().ends_with("-bootstrap.yaml") {
                    true => {
                        found.bootstrap = found.bootstrap.or(of("ExternalIP")).or(of("InternalIP"))
                    }
                    false => found.masters.extend(of("InternalIP").or(of("ExternalIP"))),
                }
            }
        }
        found.masters.sort();
        found.masters.dedup();
        found
    }
}

fn address(value: &Value) -> Option<String> {
    Some(value.as_str()?.parse::<IpAddr>().ok()?.to_string())
}

fn documents(folder: &Path, start: &str, end: &str) -> Vec<(PathBuf, Value)> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter(|it| {
        it.file_name().to_str().is_some_and(|it| it.starts_with(start) && it.ends_with(end))
    });
    let read = |path: PathBuf| {
        let document =
            serde_saphyr::from_slice(&read_limited(&path, MAX_FILE_BYTES).ok()??).ok()?;
        Some((path, document))
    };
    named.filter_map(|entry| read(entry.path())).collect()
}
