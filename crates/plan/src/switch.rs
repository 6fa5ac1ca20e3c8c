//! Switching a node to another release without restarting what runs on it.
//!
//! A switched node has both releases. A component that is **held** keeps its earlier settings and
//! its earlier program, also across a crash or a reboot, until an upgrade gets to it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ComponentSpec, NodeSpec};

/// The path from `paths::BIN` to the programs of `paths::OTHER_RELEASE`.
const OTHER_BIN: &str = "../../.slipway.other/bin/";

/// The variable whose value changes with a component's program, so that the agent restarts it.
pub(crate) const STAMP: &str = "SLIPWAY_PROGRAM";

/// What happens to the node's spec when its release changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Switch {
    /// The spec is saved, and its components are held. `stamps` has those that the upgrade changes.
    Upgrade { stamps: BTreeMap<String, String> },
    /// The saved spec is put back, after an upgrade of this node has failed.
    Undo,
    /// The spec stays until the next one arrives, but nothing is held.
    Rollback,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SwitchRequest {
    pub switch: Switch,
    /// On a host, the mark of the release that is to be in use. A local node's releases are mounts,
    /// which its platform has exchanged already.
    pub mark: Option<String>,
}

impl ComponentSpec {
    pub fn is_held(&self) -> bool {
        self.program.as_ref().is_some_and(|program| program.starts_with(OTHER_BIN))
    }
}

impl NodeSpec {
    pub fn held(&self) -> Vec<String> {
        self.components.iter().filter(|it| it.is_held()).map(|it| it.name.clone()).collect()
    }

    /// The spec that a node has right after [`Switch::Upgrade`].
    ///
    /// A component can have its new stamp already and yet run the earlier program: after a reboot in
    /// the middle of a rollback, or one by an earlier slipway's local runtime. It is not held, and
    /// loses the stamp, so that it restarts when the next spec arrives.
    #[must_use]
    pub fn switched_forward(&self, stamps: &BTreeMap<String, String>) -> Self {
        let (mut spec, mut to_hold) = (self.clone(), Vec::new());
        for ComponentSpec { name, env, .. } in &mut spec.components {
            match stamps.get(name) {
                Some(new) if env.get(STAMP) == Some(new) => drop(env.remove(STAMP)),
                _ if self.held().is_empty() => to_hold.push(name.clone()),
                _ => {}
            }
        }
        spec.holding(self, &to_hold)
    }

    /// Takes the components in `names`, and the files that they read, from the `earlier` spec.
    #[must_use]
    pub fn holding(mut self, earlier: &Self, names: &[String]) -> Self {
        for component in self.components.iter_mut().filter(|it| names.contains(&it.name)) {
            let Some(old) = earlier.components.iter().find(|it| it.name == component.name) else {
                continue;
            };
            let program = format!("{OTHER_BIN}{}", old.program.as_ref().unwrap_or(&old.name));
            *component = ComponentSpec { program: Some(program), ..old.clone() };
            for file in earlier.files.iter().filter(|file| old.inputs.contains(&file.path)) {
                self.files.retain(|new| new.path != file.path);
                self.files.push(file.clone());
            }
            // The new images are imported by the containerd that will run them.
            if old.name == "containerd" {
                self.images.clone_from(&earlier.images);
            }
        }
        self
    }

    /// Has every component run from the release that is in use.
    #[must_use]
    pub fn without_holds(mut self) -> Self {
        for program in self.components.iter_mut().filter_map(|it| it.program.as_mut()) {
            *program = program.trim_start_matches(OTHER_BIN).to_owned();
        }
        self
    }
}
