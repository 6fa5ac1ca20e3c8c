//! The privileges that an install needs, by the object that they are needed on.

use slipway_finding::{Finding, Id, Status, printable};
use slipway_vsphere::{Error, Session};

use super::objects::Held;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Root,
    /// Only where the installer makes the machines' folder.
    Datacenter,
    Folder,
    /// The resource pool, or with none the cluster.
    Compute,
    Datastore,
    Network,
}

/// Each group is a prefix, and the names that follow it.
type Privileges = &'static [(&'static str, &'static str)];

const MACHINES: Privileges = &[
    ("", "Resource.AssignVMToPool VApp.Import"),
    (
        "VirtualMachine.Config.",
        "AddExistingDisk AddNewDisk AddRemoveDevice AdvancedConfig Annotation CPUCount DiskExtend DiskLease \
         EditDevice Memory RemoveDisk Rename ResetGuestInfo Resource Settings UpgradeVirtualHardware",
    ),
    ("VirtualMachine.Interact.", "GuestControl PowerOff PowerOn Reset"),
    ("VirtualMachine.Inventory.", "Create CreateFromExisting Delete"),
    ("VirtualMachine.Provisioning.", "Clone DeployTemplate MarkAsTemplate"),
];
const FOLDERS: Privileges = &[("Folder.", "Create Delete")];
const ROOT: Privileges = &[
    ("", "Cns.Searchable Sessions.ValidateSession StorageProfile.Update StorageProfile.View"),
    (
        "InventoryService.Tagging.",
        "AttachTag CreateCategory CreateTag DeleteCategory DeleteTag EditCategory EditTag",
    ),
];
const COMPUTE: Privileges = &[(
    "",
    "Resource.AssignVMToPool VApp.AssignResourcePool VApp.Import VirtualMachine.Config.AddNewDisk",
)];
const VOLUMES: Privileges = &[("Datastore.", "AllocateSpace Browse FileManagement")];
const TAGGABLE: Privileges = &[("InventoryService.Tagging.", "ObjectAttachable")];
const NETWORK: Privileges = &[("Network.", "Assign")];
const VOLUME_SEARCH: Privileges = &[("", "Cns.Searchable StorageProfile.View")];
const VOLUME_ATTACHING: Privileges =
    &[("VirtualMachine.Config.", "AddExistingDisk AddRemoveDevice")];

/// Where the user makes the machines, only the cluster's storage driver uses the account.
fn needed(place: Place, makes_machines: bool) -> Vec<String> {
    let groups: &[Privileges] = match (place, makes_machines) {
        (Place::Root, true) => &[ROOT],
        (Place::Datacenter, true) => &[MACHINES, FOLDERS],
        (Place::Folder, true) => &[MACHINES],
        (Place::Compute, true) => &[COMPUTE],
        (Place::Datastore, true) => &[VOLUMES, TAGGABLE],
        (Place::Network, true) => &[NETWORK],
        (Place::Root, false) => &[VOLUME_SEARCH],
        (Place::Folder, false) => &[VOLUME_ATTACHING],
        (Place::Datastore, false) => &[VOLUMES],
        (Place::Datacenter | Place::Compute | Place::Network, false) => &[],
    };
    let groups = groups.iter().copied().flatten();
    groups
        .flat_map(|(prefix, names)| {
            names.split_whitespace().map(move |name| format!("{prefix}{name}"))
        })
        .collect()
}

/// An installer that makes machines refuses to start without these. Storage only fails later.
pub(super) async fn check(
    session: &Session,
    held: &[Held<'_>],
    user: &str,
    makes_machines: bool,
    has_storage_driver: bool,
) -> Result<Vec<Finding>, Error> {
    let known = session.known_privileges().await?;
    let mut findings = Vec::new();
    for (number, Held { place, object, setting }) in held.iter().enumerate() {
        let mut lacking = needed(*place, makes_machines);
        let is_for_storage = |name: &String| {
            ["Cns.", "StorageProfile.", "Sessions."].iter().any(|it| name.starts_with(it))
        };
        lacking.retain(|name| has_storage_driver || !is_for_storage(name));
        if lacking.is_empty()
            || held[..number].iter().any(|it| it.object == *object && it.place == *place)
        {
            continue;
        }
        let granted = session.privileges(object).await?;
        lacking
            .retain(|name| !granted.contains(name) && (known.is_empty() || known.contains(name)));
        if !lacking.is_empty() {
            let (status, then) = if makes_machines {
                (Status::Fail, "")
            } else {
                (Status::Warn, ", so volumes will not work")
            };
            let summary = printable(&format!(
                "{user} lacks {} on {}{then}",
                lacking.join(", "),
                setting.value
            ));
            let finding = Finding::new(status, Id::VSpherePermissionDenied, summary)
                .field(&setting.field)
                .subject(printable(&setting.value));
            findings.push(
                finding.fix("Add them to the account's role on that object, and let it propagate."),
            );
        }
    }
    Ok(findings)
}
