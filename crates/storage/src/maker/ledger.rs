//! The node's own record of its volumes. Only this, and never the API alone, can get a disk wiped.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use slipway_plan::paths;
use slipway_state::{read_versioned, remove_if_present, write_versioned};

use crate::Error;
use crate::disk::{Content, Device};

const FILE: &str = "/var/lib/slipway/volumes.json";
const VERSION: u32 = 1;
/// Empty after a reboot, so that no name is trusted until its disk has been recognised.
const RECOGNISED: &str = "/run/slipway/disks";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Volume {
    /// The PersistentVolume's.
    pub(super) name: String,
    pub(super) class: String,
    /// The name of its link.
    pub(super) id: String,
    /// The resource's uid.
    pub(super) owner: String,
    /// The path by which the resource named it, which may mean another device by now.
    pub(super) named_as: Option<String>,
    /// For a device that has no id.
    pub(super) traits: Option<Traits>,
    /// Of the file system that was last seen on it.
    pub(super) uuid: Option<String>,
    pub(super) stage: Stage,
    /// This is absent for a volume that an earlier release offered without reading its disk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) zeros: Option<Zeros>,
}

/// Whether a free volume's disk is known to hold only zeros.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Zeros {
    Seen,
    /// The disk has been away or the node off, so another host may have written to it.
    ToBeReadAgain,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Traits {
    pub(super) place: String,
    pub(super) bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Stage {
    /// It holds nobody's data. It has no link, so no pod can change that.
    Clean,
    /// It has a PersistentVolume, which a claim has had or not.
    Offered { used: bool },
    /// It is to be zeroed, because it was released or because its resource forces that.
    Dirty { forced: bool },
    /// Its PersistentVolume is gone and its data is not.
    Withheld,
}

/// A resource's leave to wipe what a path leads to. It is good once, for the disk that was there first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Force {
    For(String),
    Spent,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    version: u32,
    volumes: Vec<Volume>,
    /// By the resource's uid and the path.
    pub(super) forces: BTreeMap<String, Force>,
}

impl Ledger {
    pub(super) fn read() -> Result<Self, Error> {
        Ok(read_versioned(Path::new(FILE), VERSION)?
            .unwrap_or(Self { version: VERSION, ..Self::default() }))
    }

    pub(super) fn volumes(&self) -> &[Volume] {
        &self.volumes
    }

    /// Nothing changes unless it is safely written.
    pub(super) fn change(&mut self, change: impl FnOnce(&mut Self)) -> Result<(), Error> {
        let mut changed = self.clone();
        change(&mut changed);
        if changed != *self {
            write_versioned(Path::new(FILE), &changed)?;
            *self = changed;
        }
        Ok(())
    }

    /// Sets or forgets the volume of this name.
    pub(super) fn set(&mut self, name: &str, volume: Option<Volume>) -> Result<(), Error> {
        self.change(|ledger| {
            ledger.volumes.retain(|it| it.name != name);
            ledger.volumes.extend(volume);
            ledger.volumes.sort_by(|a, b| a.name.cmp(&b.name));
        })
    }
}

/// As OpenShift names it: FNV-1a, without padding.
pub(super) fn volume_name(id: &str, node: &str, class: &str) -> String {
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("local-pv-{:x}", [id, node, class].concat().bytes().fold(0x811c_9dc5, step))
}

impl Volume {
    pub(super) fn link(&self) -> PathBuf {
        Path::new(paths::VOLUME_LINKS).join(&self.class).join(&self.id)
    }

    fn recognised(&self) -> PathBuf {
        Path::new(RECOGNISED).join(&self.name)
    }

    /// A device without an id is known by its file system, or else by its size and place.
    pub(super) async fn find<'a>(&self, devices: &'a [Device]) -> Option<&'a Device> {
        let Some(traits) = &self.traits else {
            return devices.iter().find(|it| it.ids.contains(&self.id));
        };
        let alike = || devices.iter().filter(|it| it.bytes == traits.bytes);
        let in_place = alike().find(|it| it.place == traits.place);
        if self.uuid.is_none() || in_place.is_some_and(|it| it.is_at(self.recognised())) {
            return in_place;
        }
        let (mut bearers, mut is_blank) = (Vec::new(), false);
        for device in alike() {
            let Ok(content) = Content::of(device).await else { continue };
            is_blank |= Some(device) == in_place && content.data().is_none();
            if content.uuid() == self.uuid.as_ref() {
                bearers.push(device);
            }
        }
        match bearers[..] {
            [only] => Some(only),
            // The wipe's last step took the file system away.
            [] if matches!(self.stage, Stage::Dirty { .. }) => in_place.filter(|_| is_blank),
            _ => in_place.filter(|it| bearers.contains(it)),
        }
    }

    /// Some ids name only a slot, so a disk that has been away must still bear what it bore.
    pub(super) async fn is_impostor(&self, found: &Device) -> bool {
        let has_data = match self.stage {
            Stage::Offered { .. } => self.uuid.is_some(),
            Stage::Dirty { forced } => !forced,
            Stage::Clean | Stage::Withheld => false,
        };
        let is_same = |it: Content| it.data().is_none() || it.uuid() == self.uuid.as_ref();
        has_data
            && self.traits.is_none()
            && !found.is_at(self.recognised())
            && !Content::of(found).await.is_ok_and(is_same)
    }

    pub(super) fn is_unread(&self) -> bool {
        self.zeros == Some(Zeros::ToBeReadAgain)
    }

    /// Whether this has been its device without a break since the last boot.
    pub(super) fn is_recognised(&self, device: &Device) -> bool {
        device.is_at(self.recognised())
    }

    /// Notes that this is its device, until the next reboot.
    pub(super) fn recognise(&self, device: Option<&Device>) -> Result<(), Error> {
        match device {
            Some(device) => point(&self.recognised(), &device.path()),
            None => Ok(remove_if_present(&self.recognised())?),
        }
    }

    pub(super) fn make_link(&self) -> Result<(), Error> {
        match &self.traits {
            Some(_) => point(&self.link(), &self.recognised()),
            None => point(&self.link(), &Path::new("/dev/disk/by-id").join(&self.id)),
        }
    }

    pub(super) fn remove_link(&self) -> Result<(), Error> {
        let link = self.link();
        if link.is_symlink() {
            remove_if_present(&link)?;
            link.parent().into_iter().for_each(|class| drop(std::fs::remove_dir(class)));
        }
        Ok(())
    }
}

fn point(link: &Path, target: &Path) -> Result<(), Error> {
    if link.read_link().is_ok_and(|it| it == target) {
        return Ok(());
    }
    let make = || {
        link.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
        if link.is_symlink() {
            std::fs::remove_file(link)?;
        }
        std::os::unix::fs::symlink(target, link)
    };
    make().map_err(Error::io(format!("link {}", link.display())))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_volume_has_the_name_that_openshift_would_give_it() {
        assert_eq!(super::volume_name("sdb", "node1", "local-sc"), "local-pv-93fed44f");
    }

    #[test]
    fn every_stored_version_opens_whole() {
        slipway_testbed::assert_opens_whole::<super::Ledger>(include_str!(
            "../../formats/volumes.v1.json"
        ));
    }
}
