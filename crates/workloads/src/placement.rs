//! Which nodes a pod may land on.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use slipway_cluster::scheduling::{MASTER_ROLES, Mark, meets};

const ARCHITECTURE_LABELS: [&str; 2] = ["kubernetes.io/arch", "beta.kubernetes.io/arch"];
const OS_LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];
const WORKER_ROLE: &str = "node-role.kubernetes.io/worker";

#[derive(Debug, Clone)]
pub struct Node {
    pub(crate) architecture: String,
    /// A node that has a name exists, so all its labels are known.
    pub(crate) name: Option<String>,
    /// `None` is a label that it is known to lack.
    labels: BTreeMap<String, Option<String>>,
    taints: Vec<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Master,
    /// Masters run workloads only where there is no worker.
    SchedulableMaster,
    Worker,
}

impl Node {
    /// Any Linux node of this architecture.
    pub fn of(architecture: &str) -> Self {
        let known =
            |keys: [&str; 2], value: &str| keys.map(|key| (key.to_owned(), Some(value.to_owned())));
        let labels = [known(ARCHITECTURE_LABELS, architecture), known(OS_LABELS, "linux")].concat();
        let labels = labels.into_iter().collect();
        Self { architecture: architecture.to_owned(), name: None, labels, taints: Vec::new() }
    }

    /// Describes a node that is yet to be installed.
    pub fn planned(architecture: &str, role: Role) -> Self {
        let (is_master, runs_workloads) = (role != Role::Worker, role != Role::Master);
        let mut node = Self::of(architecture);
        let label = |key: &str, has: bool| (key.to_owned(), has.then(String::new));
        node.labels.extend(MASTER_ROLES.map(|key| label(key, is_master)));
        node.labels.extend([label(WORKER_ROLE, runs_workloads)]);
        if !runs_workloads {
            node.taints =
                MASTER_ROLES.map(|key| json!({"key": key, "effect": "NoSchedule"})).into();
        }
        node
    }

    /// From a Node object. Windows nodes give `None`.
    pub fn read(object: &Value) -> Option<Self> {
        let (labels, info) = (&object["metadata"]["labels"], &object["status"]["nodeInfo"]);
        let fact = |label: &str, field: &str| {
            labels[label].as_str().or(info[field].as_str()).filter(|text| !text.is_empty())
        };
        if fact(OS_LABELS[0], "operatingSystem").is_some_and(|os| os != "linux") {
            return None;
        }
        let mut node = Self::of(fact(ARCHITECTURE_LABELS[0], "architecture")?);
        let written = labels.as_object().into_iter().flatten();
        node.labels
            .extend(written.map(|(key, value)| (key.clone(), value.as_str().map(Into::into))));
        let is_lasting = |taint: &&Value| mark(taint).keeps_pods_off();
        node.taints = items(&object["spec"]["taints"]).iter().filter(is_lasting).cloned().collect();
        Some(Self { name: Some(text(&object["metadata"]["name"]).to_owned()), ..node })
    }

    /// A requirement on a label that is not known counts as met: some such node may have it.
    fn meets(&self, key: &str, operator: &str, values: &[Value]) -> bool {
        match self.labels.get(key) {
            Some(value) => holds(value.as_deref(), operator, values),
            None => self.name.is_none() || holds(None, operator, values),
        }
    }
}

/// The parts of a pod's spec that the scheduler must obey.
#[derive(Debug, Clone, Default)]
pub(crate) struct Placement {
    node_name: Option<String>,
    selector: Value,
    terms: Value,
    /// `None` tolerates all.
    tolerations: Option<Value>,
    is_windows: bool,
}

impl Placement {
    pub(crate) fn of(pod: &Value) -> Self {
        let required =
            &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        Self {
            node_name: pod["nodeName"].as_str().filter(|name| !name.is_empty()).map(Into::into),
            selector: pod["nodeSelector"].clone(),
            terms: required["nodeSelectorTerms"].clone(),
            tolerations: Some(pod["tolerations"].clone()),
            is_windows: pod["os"]["name"] == "windows",
        }
    }

    pub(crate) fn allows(&self, node: &Node) -> bool {
        if let Some((bound, name)) = self.node_name.as_ref().zip(node.name.as_ref()) {
            return bound == name;
        }
        let mut selector = self.selector.as_object().into_iter().flatten();
        let terms = items(&self.terms);
        !self.is_windows
            && selector.all(|(key, value)| node.meets(key, "In", std::slice::from_ref(value)))
            && (terms.is_empty() || terms.iter().any(|term| term_allows(term, node)))
            && node.taints.iter().all(|taint| self.tolerates(taint))
    }

    fn tolerates(&self, taint: &Value) -> bool {
        let Some(tolerations) = &self.tolerations else { return true };
        items(tolerations).iter().any(|it| mark(it).tolerates(text(&it["operator"]), mark(taint)))
    }
}

fn mark(object: &Value) -> Mark<'_> {
    let [key, value, effect] = ["key", "value", "effect"].map(|field| text(&object[field]));
    Mark { key, value, effect }
}

fn term_allows(term: &Value, node: &Node) -> bool {
    let (labels, fields) = (items(&term["matchExpressions"]), items(&term["matchFields"]));
    let on_name =
        |it: &Value| holds(node.name.as_deref(), text(&it["operator"]), items(&it["values"]));
    !(labels.is_empty() && fields.is_empty())
        && labels
            .iter()
            .all(|it| node.meets(text(&it["key"]), text(&it["operator"]), items(&it["values"])))
        && (node.name.is_none() || fields.iter().all(on_name))
}

fn holds(actual: Option<&str>, operator: &str, values: &[Value]) -> bool {
    meets(actual, operator, &values.iter().map(text).collect::<Vec<_>>())
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn required(terms: Value) -> Value {
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
    }

    #[test]
    fn selectors_affinity_and_taints_narrow_the_nodes() {
        let existing = json!({"metadata": {"name": "z", "labels": {"kubernetes.io/arch": "s390x", "cores": "8"}}});
        let nodes = [
            Node::planned("amd64", Role::Master),
            Node::planned("arm64", Role::Worker),
            Node::read(&existing).unwrap(),
        ];
        let on = |key: &str, operator: &str, value: &str| json!({"key": key, "operator": operator, "values": [value]});
        let tolerant = json!([{"key": "node-role.kubernetes.io/master", "operator": "Exists"}]);
        for (pod, expected) in [
            (json!({}), "arm64 s390x"),
            (json!({"tolerations": [{"operator": "Exists"}]}), "amd64 arm64 s390x"),
            (
                json!({"tolerations": tolerant, "nodeSelector": {"node-role.kubernetes.io/master": ""}}),
                "amd64",
            ),
            (json!({"nodeSelector": {"disk": "ssd"}}), "arm64"),
            (json!({"nodeSelector": {"kubernetes.io/os": "windows"}}), ""),
            (
                required(
                    json!([{"matchExpressions": [on("kubernetes.io/arch", "NotIn", "arm64")]}]),
                ),
                "s390x",
            ),
            (required(json!([{"matchExpressions": [on("cores", "Gt", "8")]}, {}])), "arm64"),
            (required(json!([{"matchFields": [on("metadata.name", "In", "y")]}])), "arm64"),
        ] {
            let allowed = nodes.iter().filter(|node| Placement::of(&pod).allows(node));
            assert_eq!(
                allowed.map(|it| &*it.architecture).collect::<Vec<_>>().join(" "),
                expected,
                "{pod}"
            );
        }
    }
}
