//! What runs in the cluster, and would be harmed by the upgrade or hold it up.

use std::collections::BTreeSet;

use serde_json::Value;
use slipway_config::parse_size;
use slipway_finding::{Finding, counted, listed, printable};
use slipway_plan::Version;

fn name_of(object: &Value) -> String {
    let part = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    format!("{}/{}", part("namespace"), part("name"))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn has_ended(pod: &Value) -> bool {
    pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed"
}

/// Reads one API server's metrics for the APIs that clients have used and `to` no longer serves.
pub(super) fn removed_apis_in_use(metrics: &str, to: Version) -> BTreeSet<String> {
    let lines =
        metrics.lines().filter_map(|it| it.strip_prefix("apiserver_requested_deprecated_apis{"));
    let read = |line: &str| {
        let label = |name: &str| {
            line.split([',', '}'])
                .find_map(|it| it.strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'))
        };
        let is_removed = Version::parse(label("removed_release")?)?.series() <= to.series();
        is_removed.then_some(format!(
            "{} in {}/{}",
            label("resource")?,
            label("group")?,
            label("version")?
        ))
    };
    lines.filter_map(read).map(|it| printable(&it)).collect()
}

/// `schedulable` is the number of nodes that take pods.
pub(super) fn blocking_budgets(budgets: &[Value], schedulable: usize) -> Vec<Finding> {
    let judge = |budget: &Value| {
        let count = |field: &str| budget["status"][field].as_u64().unwrap_or_default();
        let (expected, needed) = (count("expectedPods"), count("desiredHealthy"));
        let why = match needed {
            _ if expected == 0 => return None,
            _ if needed >= expected => format!(
                "it needs {} and covers only {expected}",
                counted(needed as usize, "healthy pod")
            ),
            1.. if schedulable < 2 => "its pods have no other node to go to".to_owned(),
            _ => return None,
        };
        let name = name_of(budget);
        let summary = format!("the disruption budget {name} can never allow a drain: {why}");
        let fix = "Add a replica or a node, or relax the budget during the upgrade.";
        Some(Finding::fail("upgrade.drain-blocked", summary).subject(name).fix(fix))
    };
    budgets.iter().filter_map(judge).collect()
}

/// A drain deletes a pod, and only a controller would make another.
pub(super) fn pods_without_controller(pods: &[Value]) -> Option<Finding> {
    let is_lost = |pod: &&Value| {
        !has_ended(pod)
            && pod["spec"]["nodeName"].is_string()
            && pod["metadata"]["deletionTimestamp"].is_null()
            && !items(&pod["metadata"]["ownerReferences"]).any(|it| it["controller"] == true)
            && !name_of(pod).starts_with(&format!(
                "{}/{}-",
                crate::waiting::NAMESPACE,
                crate::proof::PROBE_NAME
            ))
    };
    let lost: Vec<_> = pods.iter().filter(is_lost).map(name_of).collect();
    let summary = format!(
        "a drain would delete these pods for good, since they have no controller: {}",
        listed(&lost)
    );
    let fix = "Run them in a Deployment or a StatefulSet, or pass --skip-check upgrade.pod-would-be-lost to accept losing them.";
    (!lost.is_empty()).then(|| Finding::fail("upgrade.pod-would-be-lost", summary).fix(fix))
}

/// A kubelet that restarts with less memory for pods ends those that no longer fit.
pub(super) fn memory_shortage(node: &str, pods: &[Value], bytes_for_pods: u64) -> Option<Finding> {
    let size = |value: &Value| value.as_str().and_then(parse_size).unwrap_or_default();
    let of_container = |container: &Value| size(&container["resources"]["requests"]["memory"]);
    let of_pod = |pod: &Value| {
        let (spec, sum) = (&pod["spec"], |all: u64, one| all.saturating_add(one));
        let sidecars = items(&spec["initContainers"]).filter(|it| it["restartPolicy"] == "Always");
        let running = items(&spec["containers"]).chain(sidecars).map(of_container).fold(0, sum);
        let starting = items(&spec["initContainers"]).map(of_container).max().unwrap_or_default();
        running
            .max(starting)
            .max(of_container(spec))
            .saturating_add(size(&spec["overhead"]["memory"]))
    };
    let own = pods.iter().filter(|pod| pod["spec"]["nodeName"] == node && !has_ended(pod));
    let requested = own.map(of_pod).fold(0, u64::saturating_add);
    (requested > bytes_for_pods).then(|| {
        let summary = format!(
            "the pods on {node} request {} MiB, but the upgrade reserves memory for the node's own components and leaves them {} MiB",
            requested >> 20,
            bytes_for_pods >> 20
        );
        let fix = "Move pods off that node, or set your own reservation in kubernetes.kubelet.kubeReserved.memory.";
        Finding::fail("upgrade.pods-do-not-fit", summary).subject(node).fix(fix)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_api_that_the_target_no_longer_serves_counts() {
        let line = |resource, removed| {
            format!(
                "apiserver_requested_deprecated_apis{{group=\"g\",removed_release=\"{removed}\",resource=\"{resource}\",subresource=\"\",version=\"v1beta1\"}} 1\n"
            )
        };
        let metrics = [line("old", "1.35"), line("later", "1.36"), line("endpoints", "")].concat();
        assert_eq!(
            removed_apis_in_use(&metrics, Version::new(1, 35, 2)),
            ["old in g/v1beta1".to_owned()].into()
        );
    }

    #[test]
    fn a_budget_blocks_if_it_needs_every_pod_or_its_pods_have_nowhere_to_go() {
        let blocks = |expected, needed, nodes| {
            let budget = json!({"status": {"expectedPods": expected, "desiredHealthy": needed}});
            blocking_budgets(&[budget], nodes).len() == 1
        };
        assert!(blocks(2, 2, 3) && blocks(1, 2, 3) && blocks(2, 1, 1));
        assert!(!blocks(2, 1, 2) && !blocks(0, 1, 1) && !blocks(1, 0, 1));
    }

    #[test]
    fn a_pods_request_is_the_larger_of_its_start_and_its_run_with_sidecars() {
        let asks = |memory| json!({"resources": {"requests": {"memory": memory}}});
        let mut sidecar = asks("1Mi");
        sidecar["restartPolicy"] = "Always".into();
        let pods = [
            json!({"spec": {"nodeName": "a", "containers": [asks("2Mi")], "initContainers": [sidecar]}}),
            json!({"spec": {"nodeName": "a", "containers": [asks("1Mi")], "initContainers": [asks("4Mi")]}}),
            json!({"spec": {"nodeName": "a", "containers": [asks("9Mi")]}, "status": {"phase": "Failed"}}),
            json!({"spec": {"nodeName": "b", "containers": [asks("9Mi")]}}),
        ];
        assert!(memory_shortage("a", &pods, 7 << 20).is_none());
        assert!(memory_shortage("a", &pods, (7 << 20) - 1).is_some());
    }
}
