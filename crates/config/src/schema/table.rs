//! The one table of install-config's fields.

use super::Shape::{self, Any, Boolean, Integer, List, Map, Record, Text, Texts};
use super::{Field, common, field, openshift, platforms, values};

pub(super) const INSTALL_CONFIG: Shape = Record(&[
    field("apiVersion", Text, "The version of the file's format: v1."),
    field("kind", Text, "The kind of document: InstallConfig."),
    field("release", Text, "What to install, such as kubernetes:1.34."),
    field("metadata", Record(METADATA), "Holds the cluster's name."),
    field("baseDomain", Text, "The DNS domain that the cluster's name goes under."),
    field("controlPlane", Record(POOL), "The control-plane machines."),
    field("compute", List(&Record(POOL)), "The pools of workers."),
    field("networking", Record(NETWORKING), "The address ranges and the pod network."),
    field("platform", Record(PLATFORM), "Where the machines come from, such as `local: {}`."),
    field("proxy", Record(PROXY), "The proxy through which the cluster reaches outside."),
    field("additionalTrustBundle", Text, "More CA certificates to trust, in PEM."),
    field("imageDigestSources", List(&Record(MIRROR)), "Mirrors for images pulled by digest."),
    field("imageContentSources", List(&Record(MIRROR)), "The old name of imageDigestSources."),
    field("pullSecret", Any, "Registry logins, as in Docker's config.json."),
    field("kubernetes", Record(KUBERNETES), "Settings for a Kubernetes release."),
    openshift(
        "additionalTrustBundlePolicy",
        "Whether the trust bundle applies only with a proxy, the default, or always.",
    )
    .holding(Text)
    .one_of(values::TRUST_BUNDLE_POLICIES),
    openshift("arbiter", "The machines that only vote in etcd.").holding(Record(POOL)),
    openshift("bootstrapInPlace", "Installs a single node with no bootstrap machine.")
        .holding(Record(common::BOOTSTRAP_IN_PLACE)),
    openshift("capabilities", "Which optional components to install.")
        .holding(Record(common::CAPABILITY_CHOICE)),
    openshift("cpuPartitioningMode", "Whether to reserve CPUs for the platform.")
        .holding(Text)
        .one_of(values::CPU_PARTITIONING_MODES),
    openshift("credentialsMode", "How components get cloud credentials.")
        .holding(Text)
        .one_of(values::CREDENTIALS_MODES),
    openshift("featureGates", "Switches such as NAME=true, under CustomNoUpgrade.")
        .holding(List(&Text)),
    openshift("featureSet", "Features beyond the default; any set rules out upgrades.")
        .holding(Text)
        .one_of(values::FEATURE_SETS),
    openshift("fips", "Whether to use only FIPS-validated cryptography.").holding(Boolean),
    openshift("operatorPublishingStrategy", "Whether the API and ingress are each public.")
        .holding(Record(common::OPERATOR_PUBLISHING)),
    openshift("osImageStream", "The machines' operating system, such as rhel-10.").holding(Text),
    openshift("pki", "The keys of the cluster's signers."),
    openshift("publish", "Whether the cluster's endpoints are public; External by default.")
        .holding(Text)
        .one_of(values::PUBLISH)
        .or_on_clouds(),
    field("sshKey", Text, "Public SSH keys for new machines, one a line."),
]);

const KEPT_IN_A_CLUSTER: &str = "Used by tools that keep the file in a cluster.";

const METADATA: &[Field] = &[
    field("name", Text, "The cluster's name."),
    openshift("annotations", "Notes for tools.").holding(Map(&Text)),
    openshift("creationTimestamp", "Written by openshift-install.").holding(Text),
    openshift("finalizers", KEPT_IN_A_CLUSTER),
    openshift("generateName", KEPT_IN_A_CLUSTER),
    openshift("generation", KEPT_IN_A_CLUSTER),
    openshift("managedFields", KEPT_IN_A_CLUSTER),
    openshift("ownerReferences", KEPT_IN_A_CLUSTER),
    openshift("resourceVersion", KEPT_IN_A_CLUSTER),
    openshift("uid", KEPT_IN_A_CLUSTER),
    openshift("labels", "Labels for tools.").holding(Map(&Text)),
    openshift("namespace", KEPT_IN_A_CLUSTER).holding(Text),
];

const POOL: &[Field] = &[
    field("name", Text, "The pool's name; OpenShift's compute pool is `worker`."),
    field("replicas", Integer, "How many machines the pool has."),
    field("architecture", Text, "The machines' CPU architecture, such as amd64.")
        .one_of(values::ARCHITECTURES),
    openshift("diskSetup", "What extra disks are for."),
    openshift("fencing", "How the nodes of a two-node cluster power each other off.")
        .holding(Record(common::FENCING)),
    openshift("hyperthreading", "Whether to use simultaneous multithreading.")
        .holding(Text)
        .one_of(values::HYPERTHREADING),
    openshift("management", "Which API manages these machines.").holding(Text),
    openshift("platform", "The platform's settings for these machines.")
        .holding(platforms::POOL)
        .or_on_clouds(),
];

const NETWORKING: &[Field] = &[
    field(
        "networkType",
        Text,
        "The pod network, such as OVNKubernetes; None lets you install your own.",
    ),
    field("machineNetwork", List(&Record(MACHINE_NETWORK)), "Each entry has the `cidr` of nodes."),
    field("clusterNetwork", List(&Record(CLUSTER_NETWORK)), "Each entry has the `cidr` of pods."),
    field("serviceNetwork", List(&Text), "The range of services, such as [172.30.0.0/16]."),
    field("clusterNetworkMTU", Integer, "The MTU of pod interfaces."),
    field("type", Text, "The old name of networkType."),
    field("machineCIDR", Text, "The old form of machineNetwork."),
    field("clusterNetworks", List(&Record(CLUSTER_NETWORK)), "The old name of clusterNetwork."),
    field("serviceCIDR", Text, "The old form of serviceNetwork."),
    openshift("networkObservability", "Whether to install network observability."),
    openshift("ovnKubernetesConfig", "The ranges that OVN-Kubernetes uses inside.")
        .holding(Record(common::OVN_KUBERNETES)),
];

const MACHINE_NETWORK: &[Field] = &[field("cidr", Text, "A range of node addresses.")];

const CLUSTER_NETWORK: &[Field] = &[
    field("cidr", Text, "A range of pod addresses."),
    field("hostPrefix", Integer, "The prefix length of each node's share, such as 23."),
    field("hostSubnetLength", Integer, "The old form of hostPrefix: 32 minus it."),
];

const PROXY: &[Field] = &[
    field("httpProxy", Text, "The proxy's URL for HTTP requests."),
    field("httpsProxy", Text, "The proxy's URL for HTTPS requests."),
    field("noProxy", Texts, "Domains, addresses and ranges to reach directly."),
];

const MIRROR: &[Field] = &[
    field("source", Text, "The registry or repository that images name."),
    field("mirrors", List(&Text), "The repositories to try in its place, in order."),
    field("sourcePolicy", Text, "NeverContactSource forbids falling back on the source.")
        .one_of(values::SOURCE_POLICIES),
];

const KUBERNETES: &[Field] = &[
    field("kubelet", Map(&Any), "Fields to merge into the KubeletConfiguration."),
    field("apiServer", Record(API_SERVER), "Settings for the API server."),
    field("controllerManager", Record(FLAGS), "Settings for the controller manager."),
    field("scheduler", Record(FLAGS), "Settings for the scheduler."),
    field("etcd", Record(FLAGS), "Settings for etcd."),
    field("proxy", Map(&Any), "Fields to merge into the KubeProxyConfiguration."),
    field(
        "containerd",
        Map(&Any),
        "Settings to merge into containerd's config, such as a runtime.",
    ),
    field("files", List(&Record(FILE)), "Files to put on nodes, such as an audit policy."),
    field("registries", List(&Record(REGISTRY)), "Mirrors for pulls by tag, and plain HTTP."),
    field("loadBalancer", Text, "Whether slipway serves LoadBalancer services.")
        .one_of(&["BuiltIn", "None"]),
    field("certificateLifetime", Text, "How long certificates last, such as 8760h."),
];

const API_SERVER: &[Field] = &[
    field("extraArgs", Map(&Text), "Flags as `name: value`, with commas between several values."),
    field("extraSANs", List(&Text), "More names and addresses for the serving certificate."),
];

const FLAGS: &[Field] = &[field("extraArgs", Map(&Text), "Flags as `name: value`.")];

const FILE: &[Field] = &[
    field("source", Text, "A text file, relative to the cluster directory."),
    field("path", Text, "Where nodes get it, such as /etc/kubernetes/audit.yaml."),
    field("role", Text, "The nodes that get it; by default all.").one_of(&["master", "worker"]),
];

const REGISTRY: &[Field] = &[
    field("name", Text, "The registry, as HOST[:PORT]."),
    field("insecure", Boolean, "true makes nodes use plain HTTP for this registry."),
    field("mirrors", List(&Text), "The registries to try first, each as HOST[:PORT][/PATH]."),
];

const PLATFORM: &[Field] = &[
    field("local", Record(LOCAL), "Nodes made of Linux namespaces on this machine."),
    field("none", Record(EXISTING), "Hosts that already exist."),
    field("alibabacloud", Map(&Any), "Alibaba Cloud."),
    field("aws", platforms::AWS, "Amazon Web Services."),
    field("azure", Map(&Any), "Microsoft Azure."),
    field("baremetal", platforms::BAREMETAL, "Servers with management controllers."),
    field("external", Map(&Any), "A provider that brings its own controllers."),
    field("gcp", Map(&Any), "Google Cloud."),
    field("ibmcloud", Map(&Any), "IBM Cloud."),
    field("libvirt", Map(&Any), "Virtual machines under libvirt."),
    field("nutanix", Map(&Any), "Nutanix."),
    field("openstack", Map(&Any), "OpenStack."),
    field("ovirt", Map(&Any), "oVirt."),
    field("powervc", Map(&Any), "IBM PowerVC."),
    field("powervs", Map(&Any), "IBM Power Virtual Server."),
    field("vsphere", platforms::VSPHERE, "VMware vSphere."),
];

const LOCAL: &[Field] = &[
    field("egress", Boolean, "false seals the cluster off from every network."),
    field("ports", List(&Record(PORT)), "Ports to publish, such as [{host: 8080, node: 30080}]."),
    field("disks", List(&Record(DISK)), "File-backed disks for nodes. They need root."),
    field("mounts", List(&Record(MOUNT)), "Folders of this machine to show in every node."),
];

const MOUNT: &[Field] = &[
    field("host", Text, "The folder, relative to the cluster directory."),
    field("node", Text, "Where nodes see it, such as /src."),
    field("readOnly", Boolean, "true keeps nodes and pods from changing it."),
];

const EXISTING: &[Field] = &[
    field("cloudProvider", Text, "The cloud that the hosts are in, whose tags are then checked.")
        .one_of(&["aws"]),
    field("hosts", List(&Record(HOST)), "The hosts of a Kubernetes release."),
];

const HOST: &[Field] = &[
    field("name", Text, "The node's name."),
    field("role", Text, "What the host runs.").one_of(&["master", "worker"]),
    field("address", Text, "How to reach it: whatever ssh accepts."),
    field("user", Text, "The SSH login; by default the one in your SSH config."),
    field("port", Integer, "The SSH port."),
    field("nodeIP", Text, "The address by which other nodes reach it."),
    field("labels", Map(&Text), "The node's labels."),
    field("taints", List(&Text), "The node's taints, each as KEY[=VALUE]:EFFECT."),
];

const DISK: &[Field] = &[
    field("node", Text, "The node that gets it, such as worker-0."),
    field("name", Text, "It appears there as /dev/disk/by-id/NAME."),
    field("size", Text, "Such as 512Mi or 10Gi. Only what is written takes room."),
];

const PORT: &[Field] = &[
    field("host", Integer, "The port on 127.0.0.1."),
    field("node", Integer, "The port on the nodes."),
];
