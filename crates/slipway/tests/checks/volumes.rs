//! The EBS volumes of an OpenShift cluster, whose installer deletes all that is tagged as owned.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use slipway_testbed::{Message, Moto, Web};

use crate::aws::{REGION, field};
use crate::support::Driven;

const KEY: &str = "kubernetes.io/cluster/demo-x";

#[test]
#[ignore = "needs root and the package mirrors"]
fn volumes_that_must_stay_are_no_longer_owned_when_the_installer_runs() {
    Moto::install().unwrap();
    let (mut driven, moto) = (Driven::new(), Moto::start().unwrap());
    driven.run("create cluster").exits(0);
    driven.calls();

    let ec2 = |action: &str| {
        moto.call("ec2", REGION, "/", &format!("Version=2016-11-15&Action={action}")).unwrap()
    };
    let own = |id: String, driver_tag: &str| {
        ec2(&format!(
            "CreateTags&ResourceId.1={id}&Tag.1.Key={KEY}&Tag.1.Value=owned&Tag.2.Key={driver_tag}&Tag.2.Value=x"
        ));
        id
    };
    let [retained, spent, orphan] = [(); 3].map(|()| {
        let made = ec2(&format!("CreateVolume&Size=1&AvailabilityZone={REGION}a"));
        own(field(&made, "volumeId"), "CSIVolumeName")
    });
    let snapshot = ec2(&format!("CreateSnapshot&VolumeId={spent}"));
    let snapshot = own(field(&snapshot, "snapshotId"), "CSIVolumeSnapshotName");

    let volumes = [(&retained, "Retain"), (&spent, "Delete")].map(|(id, policy)| {
        let spec = json!({"csi": {"volumeHandle": id}, "persistentVolumeReclaimPolicy": policy});
        json!({"metadata": {"name": "pv"}, "spec": spec})
    });
    let list = json!({"items": volumes}).to_string();
    let api = Web::start("127.0.0.1:0", None, move |_| Message::response(200, &*list)).unwrap();
    // The tagging API is refused at first, and then lags behind for one call.
    let stale = json!({"ResourceTagMappingList": [{"ResourceARN": format!("arn:aws:ec2:::volume/{retained}")}]});
    let lookups = AtomicUsize::new(0);
    let front = Web::start("127.0.0.1:0", None, move |request| {
        match request.header("x-amz-target").map(|_| lookups.fetch_add(1, Ordering::Relaxed)) {
            Some(0) => Message::response(400, r#"{"__type": "AccessDeniedException"}"#),
            Some(1) => Message::response(200, stale.to_string()),
            _ => request.forward(Moto::ADDRESS),
        }
    })
    .unwrap();

    let user = &mut driven.world.user;
    user.set("AWS_ENDPOINT_URL", format!("http://{}", front.address));
    user.set("AWS_ACCESS_KEY_ID", "AKIATEST").set("AWS_SECRET_ACCESS_KEY", "aws-secret-key-77");
    user.write(
        "metadata.json",
        json!({"infraID": "demo-x", "clusterID": "11111111-2222-3333-4444-555555555555", "aws": {"region": REGION}}).to_string(),
    );
    let kubeconfig = json!({
        "current-context": "admin",
        "contexts": [{"name": "admin", "context": {"cluster": "demo", "user": "admin"}}],
        "clusters": [{"name": "demo", "cluster": {"server": format!("http://{}", api.address)}}],
        "users": [{"name": "admin", "user": {}}],
    });
    user.write("auth/kubeconfig", kubeconfig.to_string());

    assert!(driven.run("destroy cluster").exits(4).shows("GetResources"));
    assert_eq!(driven.calls(), [""; 0]);
    let result = driven.run("destroy cluster -o json").exits(0).result();
    assert_eq!(driven.calls(), ["destroy cluster"]);
    let asked = front.seen("POST");
    assert_eq!(asked.iter().filter(|it| it.header("x-amz-target").is_some()).count(), 3);

    let kept: Vec<&Value> = result["keptVolumes"].as_array().unwrap().iter().collect();
    let owned = ec2("DescribeTags&Filter.1.Name=value&Filter.1.Value.1=owned");
    assert!(kept.len() == 3 && owned.contains(&spent), "{result} {owned}");
    for id in [&retained, &orphan, &snapshot] {
        assert!(kept.iter().any(|it| it["id"] == **id) && !owned.contains(id), "{result} {owned}");
    }
}
