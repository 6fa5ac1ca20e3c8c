//! The disks that vSphere's CSI driver attaches to a cluster's machines.

use serde_json::Value;

use crate::support::events;
use crate::support::vsphere::{VCenter, reconfigure};

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_disk_that_was_attached_later_is_listed_as_kept() {
    const FILE: &str = "[LocalDS_0] claim.vmdk";

    let vcenter = VCenter::new(1, 0, false);
    let cluster = &vcenter.cluster;
    cluster.configure(|config| {
        config["platform"]["vsphere"]["failureDomains"][0]["topology"]["template"] =
            "/DC0/vm/DC0_C0_RP0_VM0".into();
    });
    cluster.fails("create cluster --timeout 1s", 4);
    let metadata: Value = serde_json::from_str(&cluster.read("metadata.json")).unwrap();
    let id = metadata["infraID"].as_str().unwrap();
    vcenter.ask(async |session| {
        let master = session.find(&format!("/DC0/vm/{id}/{id}-master-0")).await.unwrap().unwrap();
        let devices = session.value(&master, "config.hardware.device").await.unwrap().children;
        let own = devices.iter().find(|it| it.schema_type == "VirtualDisk").unwrap();
        let disk = format!(
            "<deviceChange><operation>add</operation><fileOperation>create</fileOperation><device xsi:type=\"VirtualDisk\"><key>777</key>\
             <backing xsi:type=\"VirtualDiskFlatVer2BackingInfo\"><fileName>{FILE}</fileName></backing>\
             <controllerKey>{}</controllerKey><unitNumber>5</unitNumber><capacityInKB>8</capacityInKB></device></deviceChange>",
            own.get("controllerKey")
        );
        reconfigure(&vcenter.front.web.seen("/sdk").pop().unwrap(), &master.id, &disk);
    });
    let done = events(&cluster.run("destroy cluster --yes -o json")).pop().unwrap();
    let kept = done["result"]["keptVolumes"].as_array().unwrap();
    assert!(kept.len() == 1 && kept[0]["id"] == FILE, "{done}");
}
