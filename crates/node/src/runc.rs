//! runc, for a node that may not make cgroups. containerd 2 always asks for one, and runc goes on
//! without one only for a container that names neither a cgroup nor limits.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use slipway_plan::paths;
use slipway_state::{read_limited, replace};

use crate::Error;

const SIZE_LIMIT: u64 = 32 << 20;

/// Becomes runc with these arguments, and returns only if that fails.
pub fn runc_without_cgroups(args: &[OsString]) -> Result<Infallible, Error> {
    if let Some([_, bundle]) = args.windows(2).find(|pair| pair[0] == "--bundle") {
        drop_cgroup(&Path::new(bundle).join("config.json"))?;
    }
    let runc = format!("{}/runc", paths::BIN);
    Err(Error::io(format!("start {runc}"))(Command::new(&runc).args(args).exec()))
}

fn drop_cgroup(config: &Path) -> Result<(), Error> {
    let text = read_limited(config, SIZE_LIMIT)?.unwrap_or_default();
    let mut container: Value =
        serde_json::from_slice(&text).map_err(Error::io(format!("read {}", config.display())))?;
    if let Some(linux) = container.get_mut("linux").and_then(Value::as_object_mut) {
        linux.retain(|field, _| field != "cgroupsPath" && field != "resources");
    }
    Ok(replace(config, container.to_string().as_bytes())?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_container_loses_its_cgroup_and_limits_and_nothing_else() {
        let bundle = tempfile::tempdir().unwrap();
        let config = bundle.path().join("config.json");
        assert!(drop_cgroup(&config).unwrap_err().to_string().contains("config.json"));
        let kept = json!({
            "annotations": {"resources": "mine"},
            "process": {"rlimits": [{"hard": u64::MAX}]},
            "linux": {"namespaces": [{"type": "pid"}]},
        });
        let mut asked = kept.clone();
        asked["linux"]["cgroupsPath"] = json!("/k8s.io/a");
        asked["linux"]["resources"] = json!({"cpu": {"shares": 2}});
        std::fs::write(&config, asked.to_string()).unwrap();
        drop_cgroup(&config).unwrap();
        let left: Value = serde_json::from_slice(&std::fs::read(&config).unwrap()).unwrap();
        assert_eq!(left, kept);
    }
}
