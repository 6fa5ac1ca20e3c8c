//! What a bundle keeps of users' own objects. Their settings and their programs' output hold
//! secrets of any name and form, so those are left out and not merely cleaned.

use serde_json::Value;
use slipway_diagnose::workloads::{is_clusters_own, reasons_only, without_commands};

const KEPT_OF_A_CONTAINER: [&str; 6] =
    ["name", "image", "imagePullPolicy", "resources", "ports", "volumeMounts"];
/// Volumes' drivers take free-form options, which may be logins.
const VOLUME_OPTIONS: [(&str, &str); 2] = [("csi", "volumeAttributes"), ("flexVolume", "options")];
/// With these reasons the container never ran, so its message is the runtime's.
const NEVER_STARTED: [&str; 3] = ["StartError", "ContainerCannotRun", "ContainerStatusUnknown"];

/// `object` is a pod, an event or a service. Objects without a namespace are the cluster's own.
pub(super) fn leave_out_private_parts(object: &mut Value) {
    let subject = object.get("involvedObject").unwrap_or(&object["metadata"]);
    if subject["namespace"].as_str().is_none_or(|it| it.is_empty() || is_clusters_own(it)) {
        return;
    }
    remove(object, "/metadata", "annotations");
    rewrite_message(object, without_commands);
    for kind in ["containers", "initContainers", "ephemeralContainers"] {
        for container in items(object, &format!("/spec/{kind}")).filter_map(Value::as_object_mut) {
            container.retain(|field, _| KEPT_OF_A_CONTAINER.contains(&field.as_str()));
        }
    }
    for volume in items(object, "/spec/volumes") {
        VOLUME_OPTIONS.iter().for_each(|(kind, field)| remove(volume, &format!("/{kind}"), field));
    }
    for kind in ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"] {
        items(object, &format!("/status/{kind}")).for_each(leave_out_last_words);
    }
}

fn leave_out_last_words(container: &mut Value) {
    for state in ["state", "lastState"] {
        if let Some(ended) = container.pointer_mut(&format!("/{state}/terminated")) {
            let has_run = !NEVER_STARTED.iter().any(|it| ended["reason"] == *it);
            rewrite_message(ended, if has_run { reasons_only } else { without_commands });
        }
        if let Some(waiting) = container.pointer_mut(&format!("/{state}/waiting")) {
            let is_of_hook = waiting["reason"].as_str().is_some_and(|it| it.contains("Hook"));
            rewrite_message(waiting, if is_of_hook { reasons_only } else { without_commands });
        }
    }
}

fn rewrite_message(object: &mut Value, rewrite: fn(&str) -> String) {
    if let Some(Value::String(message)) = object.get_mut("message") {
        *message = rewrite(message);
    }
}

fn items<'a>(object: &'a mut Value, path: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.pointer_mut(path).and_then(Value::as_array_mut).into_iter().flatten()
}

fn remove(object: &mut Value, path: &str, field: &str) {
    if let Some(fields) = object.pointer_mut(path).and_then(Value::as_object_mut) {
        fields.remove(field);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn objects(namespace: &str) -> Vec<Value> {
        let metadata = json!({"namespace": namespace, "annotations": {"a": "PRIVATE"}});
        let event = |message: &str| json!({"metadata": {"namespace": "default"}, "involvedObject": {"namespace": namespace}, "message": message});
        let state = |state: &str, reason: &str, message: &str| json!({state: {"reason": reason, "message": message}});
        let no_program = r#"unable to start container process: exec: "db PRIVATE": executable file not found in $PATH"#;
        vec![
            json!({"metadata": metadata, "spec": {"type": "LoadBalancer"}}),
            json!({
                "metadata": metadata,
                "spec": {
                    "containers": [{"image": "db:1", "livenessProbe": {"exec": {"command": ["PRIVATE"]}}}],
                    "volumes": [{"csi": {"driver": "smb", "volumeAttributes": {"a": "PRIVATE"}}}],
                },
                "status": {
                    "containerStatuses": [{
                        "state": state("waiting", "PostStartHookError", "PRIVATE"),
                        "lastState": state("terminated", "OOMKilled", "PRIVATE"),
                    }],
                    "initContainerStatuses": [
                        {"state": state("terminated", "Error", "PRIVATE: exec format error")},
                        {"state": state("terminated", "StartError", no_program)},
                        {"state": state("terminated", "StartError", "cannot set cpu.max")},
                        {"state": state("waiting", "ErrImagePull", "manifest unknown")},
                    ],
                },
            }),
            event(
                r#"Liveness probe failed: command timed out: "check PRIVATE" timed out after 1s"#,
            ),
            event(r#"Readiness probe failed: Get "http://10.0.0.1/?PRIVATE": connection refused"#),
            event("Startup probe errored and resulted in unknown state: PRIVATE"),
            event(
                r#"Exec lifecycle hook ([PRIVATE]) for Container "db" failed - error: command 'PRIVATE' exited with 7: , message: "PRIVATE""#,
            ),
            event(r#"MountVolume.SetUp failed for volume "a" : secret "x" not found"#),
        ]
    }

    #[test]
    fn a_workload_keeps_why_it_failed_and_nothing_that_it_ran_or_wrote() {
        let mut objects = objects("shop");
        objects.iter_mut().for_each(leave_out_private_parts);
        let text = json!(objects).to_string();
        assert!(!text.contains("PRIVATE"), "{text}");
        for kept in [
            "OOMKilled",
            "exec format error",
            "executable file not found",
            "cannot set cpu.max",
            "manifest unknown",
            "Liveness probe failed: [left out]: timed out",
            "connection refused",
            "exited with 7",
            r#"secret \"x\" not found"#,
        ] {
            assert!(text.contains(kept), "{kept}: {text}");
        }
    }

    #[test]
    fn the_clusters_own_objects_stay_whole() {
        for namespace in ["kube-system", "openshift-etcd", ""] {
            let mut kept = objects(namespace);
            kept.iter_mut().for_each(leave_out_private_parts);
            assert_eq!(kept, objects(namespace));
        }
    }
}
