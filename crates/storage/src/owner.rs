//! A LocalVolume or a LocalVolumeSet, as the one thing that both are: a wish for devices.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use slipway_cluster::{Client, Collection};
use slipway_config::parse_size;

use crate::Error;
use crate::api::{
    Exclusion, GROUP, Inclusion, Kind, LocalVolumeSetSpec, LocalVolumeSpec, Offer, Placement,
    Status,
};
use crate::disk::Device;
use crate::objects::{Meta, Node, Subject};
use crate::placement::OPERATORS;

pub(crate) const FINALIZER: &str = "storage.openshift.com/local-volume-protection";

pub(crate) struct Owner {
    pub(crate) kind: Kind,
    pub(crate) meta: Meta,
    pub(crate) status: Status,
    pub(crate) placement: Placement,
    pub(crate) wishes: Vec<Wish>,
    pub(crate) is_managed: bool,
    /// What is wrong with the spec. Nothing is taken or given up while there is any.
    pub(crate) problems: Vec<String>,
}

pub(crate) struct Wish {
    pub(crate) offer: Offer,
    pub(crate) devices: Devices,
}

pub(crate) enum Devices {
    Named { path: String, force: bool },
    Fitting(Filter),
}

pub(crate) struct Filter {
    inclusion: Option<Inclusion>,
    exclusion: Exclusion,
    pub(crate) max_count: Option<i32>,
}

#[derive(Deserialize)]
struct Resource<Spec> {
    metadata: Meta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

impl Owner {
    pub(crate) fn watches(client: &Client) -> Vec<(Collection, String)> {
        Kind::ALL.map(|kind| (client.collection(kind.path(None)), String::new())).into()
    }

    /// Those that name their devices first, then the oldest: the order in which they get to choose.
    pub(crate) async fn all(client: &Client) -> Result<Vec<Self>, Error> {
        let [volumes, sets] = Kind::ALL.map(|kind| client.collection(kind.path(None)));
        let (volumes, sets) = tokio::try_join!(volumes.list(""), sets.list(""))?;
        let volumes =
            volumes.into_iter().map(|it| Self::read(Kind::LocalVolume, it, Self::of_volume));
        let mut all: Vec<_> = volumes
            .chain(sets.into_iter().map(|it| Self::read(Kind::LocalVolumeSet, it, Self::of_set)))
            .collect();
        all.sort_by_key(|it| (it.kind == Kind::LocalVolumeSet, it.meta.creation_timestamp.clone()));
        Ok(all)
    }

    /// One that cannot be read must not stop the others.
    fn read<Spec: DeserializeOwned + Default>(
        kind: Kind,
        object: Value,
        of: fn(Resource<Spec>) -> Self,
    ) -> Self {
        Resource::deserialize(&object).map(of).unwrap_or_else(|error| {
            let meta = Meta::deserialize(&object["metadata"]).unwrap_or_default();
            let status = Status::deserialize(&object["status"]).unwrap_or_default();
            Self {
                problems: vec![error.to_string()],
                ..Self::new(kind, meta, status, Placement::default(), Vec::new())
            }
        })
    }

    fn of_volume(Resource { metadata, spec, status }: Resource<LocalVolumeSpec>) -> Self {
        let wishes = spec.storage_class_devices.iter().flat_map(|entry| {
            let force = entry.force_wipe_devices_and_destroy_all_data;
            let devices =
                entry.device_paths.iter().map(move |it| Devices::Named { path: it.clone(), force });
            devices.map(|devices| Wish { offer: entry.offer.clone(), devices })
        });
        let is_managed = !["Unmanaged", "Removed"].contains(&spec.management_state.as_str());
        Self {
            is_managed,
            ..Self::new(Kind::LocalVolume, metadata, status, spec.placement, wishes.collect())
        }
    }

    fn of_set(Resource { metadata, spec, status }: Resource<LocalVolumeSetSpec>) -> Self {
        let devices = Devices::Fitting(Filter {
            inclusion: spec.device_inclusion_spec,
            exclusion: spec.device_exclusion_spec,
            max_count: spec.max_device_count,
        });
        let wishes = vec![Wish { offer: spec.offer, devices }];
        Self::new(Kind::LocalVolumeSet, metadata, status, spec.placement, wishes)
    }

    fn new(
        kind: Kind,
        meta: Meta,
        status: Status,
        placement: Placement,
        wishes: Vec<Wish>,
    ) -> Self {
        let terms = placement.node_selector.iter().flat_map(|it| &it.node_selector_terms);
        let requirements = terms.flat_map(|it| it.match_expressions.iter().chain(&it.match_fields));
        let mut problems: Vec<_> =
            requirements.filter_map(|it| not_among("operator", &it.operator, &OPERATORS)).collect();
        problems.extend(wishes.iter().flat_map(Wish::problems));
        problems.dedup();
        Self { kind, meta, status, placement, wishes, is_managed: true, problems }
    }

    /// Only once the finalizer is on, so that no volume can be left without its resource.
    pub(crate) fn takes_from(&self, node: &Node) -> bool {
        self.is_active()
            && self.placement.covers(node)
            && self.meta.finalizers.iter().any(|it| it == FINALIZER)
    }

    pub(crate) fn is_active(&self) -> bool {
        self.is_managed && self.problems.is_empty() && !self.meta.is_deleting()
    }

    pub(crate) fn subject(&self) -> Subject<'_> {
        let api_version = format!("{GROUP}/{}", self.kind.version());
        Subject { api_version, kind: self.kind.name(), meta: &self.meta }
    }
}

fn not_among(field: &str, value: &str, known: &[&str]) -> Option<String> {
    (!known.contains(&value))
        .then(|| format!("{field} {value:?} is not one of {}", known.join(", ")))
}

impl Offer {
    /// The kubelet has the same search path.
    pub(crate) fn missing_formatter(&self) -> Option<String> {
        let program = format!("mkfs.{}", self.fs_type);
        let is_needed = self.volume_mode != "Block" && !self.fs_type.is_empty();
        (is_needed && which::which(&program).is_err()).then_some(program)
    }
}

impl Wish {
    fn problems(&self) -> Vec<String> {
        let Offer { storage_class_name: class, volume_mode: mode, .. } = &self.offer;
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_label = |it: &str| {
            it.starts_with(is_plain)
                && it.ends_with(is_plain)
                && it.chars().all(|c| is_plain(c) || c == '-')
        };
        let mut problems = vec![
            (class.len() > 253 || !class.split('.').all(is_label))
                .then(|| format!("storageClassName {class:?} is not a lower-case DNS name")),
            not_among("volumeMode", mode, &["Filesystem", "Block"]).filter(|_| !mode.is_empty()),
        ];
        match &self.devices {
            Devices::Named { path, .. } => problems.push(
                (!path.starts_with('/'))
                    .then(|| format!("the device path {path:?} is not absolute")),
            ),
            Devices::Fitting(filter) => problems.extend(filter.problems()),
        }
        problems.into_iter().flatten().collect()
    }
}

fn size(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| parse_size(value.as_str()?))
}

impl Filter {
    fn problems(&self) -> Vec<Option<String>> {
        let patterns = self.exclusion.device_name_filter.iter();
        let mut problems: Vec<_> = patterns
            .map(|it| {
                pattern(it).is_none().then(|| format!("deviceNameFilter {it:?} is no pattern"))
            })
            .collect();
        let Some(wanted) = &self.inclusion else { return problems };
        for (field, value) in [("minSize", &wanted.min_size), ("maxSize", &wanted.max_size)] {
            let is_wrong = !value.is_null() && size(value).is_none();
            problems.push(is_wrong.then(|| format!("{field} {value} is not a size such as 10Gi")));
        }
        for kind in &wanted.device_types {
            problems.push(not_among(
                "deviceTypes",
                &kind.to_lowercase(),
                &["disk", "part", "loop", "mpath"],
            ));
        }
        for property in &wanted.device_mechanical_properties {
            problems.push(not_among(
                "deviceMechanicalProperties",
                property,
                &["Rotational", "NonRotational"],
            ));
        }
        problems
    }

    /// Devices of other types are not worth a word.
    pub(crate) fn concerns(&self, device: &Device) -> bool {
        match self.inclusion.as_ref().map(|it| &it.device_types[..]) {
            None | Some([]) => device.is_of_type("disk"),
            Some(types) => types.iter().any(|it| device.is_of_type(&it.to_lowercase())),
        }
    }

    pub(crate) fn misfit(&self, device: &Device) -> Option<String> {
        let excludes = |it: &&String| pattern(it).is_none_or(|it| it.matches(&device.name));
        if let Some(pattern) = self.exclusion.device_name_filter.iter().find(excludes) {
            return Some(format!("deviceNameFilter has {pattern}"));
        }
        let wanted = self.inclusion.as_ref()?;
        let lacks = |texts: &[String], own: &str| {
            !texts.is_empty()
                && !texts.iter().any(|it| own.to_lowercase().contains(&it.to_lowercase()))
        };
        let motion = if device.is_rotational { "Rotational" } else { "NonRotational" };
        let motions = &wanted.device_mechanical_properties;
        let least = size(&wanted.min_size).unwrap_or(1 << 30);
        let capacity = device.capacity();
        Some(match () {
            () if device.bytes < least && wanted.min_size.is_null() => {
                format!("its {capacity} are below minSize, which is 1Gi unless it is set")
            }
            () if device.bytes < least => format!("its {capacity} are below minSize"),
            () if size(&wanted.max_size).is_some_and(|most| device.bytes > most) => {
                format!("its {capacity} are above maxSize")
            }
            () if !motions.is_empty() && !motions.iter().any(|it| it == motion) => {
                format!("it is {motion}")
            }
            () if lacks(&wanted.models, &device.model) => {
                format!("its model is {:?}", device.model)
            }
            () if lacks(&wanted.vendors, &device.vendor) => {
                format!("its vendor is {:?}", device.vendor)
            }
            () => return None,
        })
    }
}

/// Go negates a class with `^`.
fn pattern(text: &str) -> Option<glob::Pattern> {
    glob::Pattern::new(&text.replace("[^", "[!")).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(mut spec: Value) -> Owner {
        spec["storageClassName"] = spec.get("storageClassName").cloned().unwrap_or("fast".into());
        Owner::read(Kind::LocalVolumeSet, json!({"metadata": {}, "spec": spec}), Owner::of_set)
    }

    #[test]
    fn each_filter_says_why_a_device_does_not_fit() {
        let (name, model) = ("sdb".into(), "Exos X18".into());
        let device = Device { name, model, bytes: 512 << 20, ..Device::default() };
        let misfit = |spec: Value| match &set(spec).wishes[0].devices {
            Devices::Fitting(filter) => filter.misfit(&device).unwrap_or_default(),
            Devices::Named { .. } => unreachable!(),
        };
        let including = |mut wanted: Value| {
            wanted["minSize"] = 1.into();
            misfit(json!({"deviceInclusionSpec": wanted}))
        };
        assert_eq!(misfit(json!({})), "");
        assert!(misfit(json!({"deviceInclusionSpec": {}})).contains("1Gi unless"));
        assert!(
            misfit(json!({"deviceExclusionSpec": {"deviceNameFilter": ["sd[^a]*"]}}))
                .contains("sd[")
        );
        assert_eq!(including(json!({"models": ["x", "y"], "maxSize": "0.5Gi"})), "");
        assert_eq!(including(json!({"maxSize": "500M"})), "its 512Mi are above maxSize");
        assert_eq!(including(json!({"vendors": ["a"]})), "its vendor is \"\"");
        assert_eq!(
            including(json!({"deviceMechanicalProperties": ["Rotational"]})),
            "it is NonRotational"
        );
    }

    #[test]
    fn a_spec_that_cannot_be_understood_takes_nothing() {
        assert!(set(json!({"volumeMode": "Block"})).is_active());
        for wrong in [
            json!({"storageClassName": "../../etc"}),
            json!({"volumeMode": "block"}),
            json!({"maxDeviceCount": 1_u64 << 40}),
            json!({"deviceInclusionSpec": {"maxSize": "10GB"}}),
            json!({"deviceInclusionSpec": {"deviceTypes": ["ssd"]}}),
            json!({"deviceExclusionSpec": {"deviceNameFilter": ["sd["]}}),
        ] {
            assert!(!set(wrong.clone()).is_active(), "{wrong}");
        }
    }
}
