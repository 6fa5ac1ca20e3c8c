//! Telling the installer's files from the user's, where slipway did not see them being written.

use std::collections::BTreeSet;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use slipway_state::read_limited;

use crate::installer_dir::{KUBECONFIG, MAX_FILE_BYTES, STATE, json_in};

/// Those of `names` that `folder` holds as the installer wrote them, by its state file there.
pub(crate) fn unedited(folder: &Path, mut names: BTreeSet<String>) -> BTreeSet<String> {
    if names.is_empty() {
        return names;
    }
    let Some(state) = json_in(&folder.join(STATE)) else { return BTreeSet::new() };
    let recorded = files_in(&state);
    names.retain(|name| {
        let mut versions = recorded.iter().filter(|(recorded, _)| recorded == name);
        name.starts_with(".clusterapi_output/")
            || versions.any(|(_, data)| is_same(folder, name, data))
    });
    names
}

/// The state holds each file, at any depth, as a `Filename` and its `Data` in base64.
fn files_in(value: &Value) -> Vec<(&str, &str)> {
    match (value["Filename"].as_str().zip(value["Data"].as_str()), value) {
        (Some(file), _) => vec![file],
        (None, Value::Object(fields)) => fields.values().flat_map(files_in).collect(),
        (None, Value::Array(items)) => items.iter().flat_map(files_in).collect(),
        _ => Vec::new(),
    }
}

fn is_same(folder: &Path, name: &str, data: &str) -> bool {
    let (Ok(Some(now)), Ok(then)) =
        (read_limited(&folder.join(name), MAX_FILE_BYTES), BASE64_STANDARD.decode(data))
    else {
        return false;
    };
    // At the end of an install, the installer adds the router's CA to the file but not to its state.
    let logins = |bytes: &[u8]| {
        let config: Value = serde_saphyr::from_str(str::from_utf8(bytes).ok()?).ok()?;
        Some([config.get("users")?.clone(), config.get("contexts")?.clone()])
    };
    now == then || name == KUBECONFIG && logins(&now).is_some_and(|it| Some(it) == logins(&then))
}
