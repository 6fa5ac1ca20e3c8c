//! Which EBS volumes outlive their cluster. A volume is deleted only when it is known to be unwanted.

use std::collections::BTreeMap;
use std::time::Duration;

use slipway_aws::Form;
use slipway_aws::Service::Ec2;
use slipway_finding::{Finding, listed};
use slipway_net::xml::Element;
use tokio::time::Instant;

use super::Account;
use super::account::pause;
use super::kinds::{INSTANCE, VOLUME, is_leaving, tag};
use crate::Error;
use crate::cloud::order::place_of;
use crate::cloud::{KeptVolume, PersistentVolumes};

/// The EBS driver sets the first on every volume, and the in-tree plugin set the second.
const PROVISIONER_TAGS: [&str; 2] = ["CSIVolumeName", "kubernetes.io/created-for/pv/name"];
const CLAIM_TAGS: [&str; 2] =
    ["kubernetes.io/created-for/pvc/namespace", "kubernetes.io/created-for/pvc/name"];
const SNAPSHOT_TAG: &str = "CSIVolumeSnapshotName";
/// This takes the place of `owned` in the cluster's tag, where `openshift-install` must not delete.
const RETAINED: &str = "retained";
const VALUES_IN_A_FILTER: usize = 200;
const TAG_LAG_LIMIT: Duration = Duration::from_secs(300);

/// All that decides whether a volume stays.
pub(super) struct Retention {
    infra_id: String,
    cluster_key: String,
    /// This is `None` when the cluster's API could not be asked.
    pub(super) persistent: Option<PersistentVolumes>,
    /// The volumes that EC2 deletes along with an instance, each with that instance and the device.
    tied: BTreeMap<String, (String, String)>,
}

impl Retention {
    /// Returns why the volume must stay, or `None` if it is to be deleted.
    pub(super) fn reason_to_keep(&self, volume: &Element) -> Option<&'static str> {
        let id = volume.get(VOLUME.id);
        match self.persistent.as_ref().map(|all| all.get(id)) {
            Some(Some(it)) if it.is_retained => Some("its PersistentVolume says Retain"),
            _ if tag(volume, &self.cluster_key) != "owned" => {
                Some("it is not tagged as owned by the cluster")
            }
            Some(Some(_)) => None,
            _ if self.is_a_machines_own(volume) => None,
            Some(None) => Some("it has no PersistentVolume, so its reclaim policy is unknown"),
            None => Some("the cluster's API could not be asked for its reclaim policy"),
        }
    }

    /// A root volume has its machine's name, which still tells once the machine is gone.
    fn is_a_machines_own(&self, volume: &Element) -> bool {
        let machine = tag(volume, "Name").strip_prefix(&format!("{}-", self.infra_id));
        let has_machines_name =
            machine.is_some_and(|it| it == "bootstrap" || place_of(it).is_some());
        (has_machines_name || self.tied.contains_key(volume.get(VOLUME.id)))
            && PROVISIONER_TAGS.iter().all(|key| tag(volume, key).is_empty())
    }

    fn kept(&self, volume: &Element) -> Option<KeptVolume> {
        let (id, reason) = (volume.get(VOLUME.id), self.reason_to_keep(volume)?);
        let known = self.persistent.as_ref().and_then(|all| all.get(id));
        let tagged = |key: &str| Some(tag(volume, key).to_owned()).filter(|it| !it.is_empty());
        let tagged_claim = tagged(CLAIM_TAGS[0]).zip(tagged(CLAIM_TAGS[1]));
        Some(KeptVolume {
            persistent_volume: (known.map(|it| it.name.clone()))
                .or_else(|| PROVISIONER_TAGS.into_iter().find_map(tagged)),
            claim: (known.and_then(|it| it.claim.clone()))
                .or(tagged_claim.map(|(namespace, name)| format!("{namespace}/{name}"))),
            ..KeptVolume::new(id, reason)
        })
    }
}

impl Account {
    /// Also sees to it that no instance takes a volume along that must stay.
    pub(super) async fn retention(
        &self,
        persistent: Option<PersistentVolumes>,
    ) -> Result<Retention, Error> {
        let mut tied = BTreeMap::new();
        for instance in self.owned(&INSTANCE).await?.iter().filter(|it| !is_leaving(it)) {
            let devices = instance.all("blockDeviceMapping/item");
            for device in devices.iter().filter(|it| it.get("ebs/deleteOnTermination") == "true") {
                let place = (instance.get(INSTANCE.id).into(), device.get("deviceName").into());
                tied.insert(device.get("ebs/volumeId").to_owned(), place);
            }
        }
        let (infra_id, cluster_key) = (self.infra_id.clone(), self.cluster_key());
        let retention = Retention { infra_id, cluster_key, persistent, tied };
        for volume in self.kept_volumes(&retention).await? {
            let Some((instance, device)) = retention.tied.get(&volume.id) else { continue };
            let form = Form::of(&[
                ("InstanceId", instance),
                ("BlockDeviceMapping.1.DeviceName", device),
                ("BlockDeviceMapping.1.Ebs.DeleteOnTermination", "false"),
            ]);
            self.call(Ec2, "ModifyInstanceAttribute", &form).await?;
        }
        Ok(retention)
    }

    /// The driver sets the cluster's tag only if it is given the id, so PersistentVolumes count too.
    pub(super) async fn kept_volumes(
        &self,
        retention: &Retention,
    ) -> Result<Vec<KeptVolume>, Error> {
        let ids: Vec<_> = retention.persistent.iter().flatten().map(|it| it.0.as_str()).collect();
        let by_id = ids.chunks(VALUES_IN_A_FILTER).map(|it| Form::filters(&[("volume-id", it)]));
        let mut kept = BTreeMap::new();
        for form in by_id.chain([self.owned_or_retained()]) {
            let volumes = self.read(Ec2, VOLUME.describe, &form, VOLUME.listed_at).await?;
            let staying = volumes.iter().filter(|it| !is_leaving(it));
            kept.extend(staying.filter_map(|it| retention.kept(it)).map(|it| (it.id.clone(), it)));
        }
        Ok(kept.into_values().collect())
    }

    fn owned_or_retained(&self) -> Form {
        Form::filters(&[(&format!("tag:{}", self.cluster_key()), &["owned", RETAINED])])
    }

    /// `openshift-install` deletes every volume and snapshot that is tagged as owned, so this
    /// changes the tag of those that must stay.
    pub(super) async fn untag_kept_volumes(
        &self,
        persistent: Option<PersistentVolumes>,
    ) -> Result<Vec<KeptVolume>, Error> {
        let mut kept = self.kept_volumes(&self.retention(persistent).await?).await?;
        let form = self.owned_or_retained().list("Owner", ["self"]);
        let snapshots = self.read(Ec2, "DescribeSnapshots", &form, "snapshotSet/item").await?;
        let of_volumes = snapshots.iter().filter(|it| !tag(it, SNAPSHOT_TAG).is_empty());
        kept.extend(
            of_volumes.map(|it| KeptVolume::new(it.get("snapshotId"), "it is a volume's snapshot")),
        );
        if kept.is_empty() {
            return Ok(kept);
        }
        let is_kept = |id: &str| kept.iter().any(|it| it.id == id);
        let owned = self.tagged_as("owned").await?;
        for id in owned.iter().map(|it| it.get("resourceId")).filter(|id| is_kept(id)) {
            let form = Form::of(&[("ResourceId.1", id)])
                .tags("Tag", &[(self.cluster_key(), RETAINED.to_owned())]);
            self.call(Ec2, "CreateTags", &form).await?;
        }
        // The installer finds what to delete through the tagging API, which lags behind EC2.
        let started = Instant::now();
        loop {
            let mut still = self.client.ebs_ids_tagged(&self.cluster_key(), "owned").await?;
            still.retain(|id| is_kept(id));
            if still.is_empty() {
                return Ok(kept);
            }
            if started.elapsed() > TAG_LAG_LIMIT {
                let summary = format!(
                    "AWS still lists {} as the cluster's own, so the installer would delete it",
                    listed(still)
                );
                let fix = "Nothing has been deleted. Run this again in a few minutes.";
                return Err(Finding::fail("platform.failed", summary).fix(fix).into());
            }
            pause(started).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::PersistentVolume;

    const OWNED: (&str, &str) = ("cluster", "owned");
    const PROVISIONED: (&str, &str) = ("CSIVolumeName", "pvc-1");

    fn volume(id: &str, tags: &[(&str, &str)]) -> Element {
        let item = |(key, value): &(&str, &str)| {
            format!("<item><key>{key}</key><value>{value}</value></item>")
        };
        let tags: String = tags.iter().map(item).collect();
        let xml = format!("<item><volumeId>{id}</volumeId><tagSet>{tags}</tagSet></item>");
        Element::parse(xml.as_bytes()).unwrap()
    }

    fn retention(has_api: bool) -> Retention {
        let persistent = [("vol-retain", true), ("vol-delete", false)].map(|(id, is_retained)| {
            (id.to_owned(), PersistentVolume { name: "pv".into(), claim: None, is_retained })
        });
        Retention {
            infra_id: "prod-x".into(),
            cluster_key: OWNED.0.into(),
            persistent: has_api.then(|| persistent.into()),
            tied: [("vol-tied".to_owned(), Default::default())].into(),
        }
    }

    #[test]
    fn only_a_machines_own_volume_or_one_that_is_known_to_say_delete_goes() {
        let named = |name| ("Name", name);
        for (id, tags, stays_with_api, stays_without) in [
            ("vol-retain", vec![OWNED, PROVISIONED], true, true),
            ("vol-retain", vec![OWNED, named("prod-x-worker-0")], true, false),
            ("vol-delete", vec![OWNED, PROVISIONED], false, true),
            ("vol-delete", vec![PROVISIONED], true, true),
            ("vol-other", vec![OWNED], true, true),
            ("vol-other", vec![OWNED, named("prod-x-worker-0")], false, false),
            ("vol-other", vec![OWNED, named("prod-x-bootstrap")], false, false),
            ("vol-other", vec![OWNED, named("prod-x-worker-0-data")], true, true),
            ("vol-other", vec![OWNED, named("prod-x-worker-0"), PROVISIONED], true, true),
            ("vol-tied", vec![OWNED, named("renamed")], false, false),
            ("vol-tied", vec![OWNED, PROVISIONED], true, true),
        ] {
            let stays = |has_api| retention(has_api).reason_to_keep(&volume(id, &tags)).is_some();
            assert_eq!(
                (stays(true), stays(false)),
                (stays_with_api, stays_without),
                "{id} {tags:?}"
            );
        }
    }

    #[test]
    fn without_the_api_the_drivers_tags_say_whose_volume_it_was() {
        let tags = [OWNED, PROVISIONED, (CLAIM_TAGS[0], "shop"), (CLAIM_TAGS[1], "orders")];
        let kept = retention(false).kept(&volume("vol-1", &tags)).unwrap();
        assert_eq!(kept.persistent_volume.as_deref(), Some("pvc-1"));
        assert_eq!(kept.claim.as_deref(), Some("shop/orders"));
    }
}
