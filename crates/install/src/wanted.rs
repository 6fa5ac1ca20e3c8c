//! Working out what the cluster should be, from the config, the release and the machines.

use slipway_config::{Intent, Site};
use slipway_finding::{Finding, counted};
use slipway_plan::{Balancing, Cluster, Image, Images, Node, Role, assign_pod_subnets, paths};
use slipway_platform::Platform;
use slipway_release::{Contents, PodImage};

use crate::converge::Wanted;
use crate::manifests::Manifests;
use crate::release::{Resolved, warn_of_old_components};
use crate::settle::Settled;
use crate::state::State;
use crate::{Context, Failure, Stage, multus, users_files};

/// Also returns the state that records it. Nothing is written.
pub(crate) fn wanted(
    context: &Context,
    settled: &Settled,
    release: &Resolved,
    platform: &dyn Platform,
) -> Result<(Wanted, State), Failure> {
    let Settled { config, earlier, identity, .. } = settled;
    let mut state = earlier.clone().unwrap_or_else(|| {
        warn_of_old_components(context, &release.contents);
        State::new(identity.clone(), release.recorded.clone(), config)
    });
    // Another release is recorded only when its upgrade begins. This one may have gained an architecture.
    if state.release.digest == release.recorded.digest {
        state.release = release.recorded.clone();
    }
    state.platform = Some(settled.platform);
    state.certificate_lifetime_seconds = config.kubernetes.certificate_lifetime.as_secs();
    let nodes =
        assign_pod_subnets(&state.nodes, &platform.machines(), &config.networking.cluster_networks);
    state.set_nodes(nodes.map_err(Failure::at(Stage::Config))?);
    let (virtual_addresses, api_fronts) = api_addresses(&settled.intent);
    let mut manifests = Manifests::read(&context.dir)?;
    let mut cluster = Cluster {
        files: users_files::read(context.dir.root(), config)
            .map_err(|it| Failure::of_all(Stage::Config, it))?,
        balancing: Balancing::of(config, state.has_own_balancer),
        may_have_first_agent: state.may_have_first_agent(&context.dir),
        virtual_addresses,
        api_fronts,
        nodes: state.nodes.clone(),
        machine_networks: platform.machine_networks(),
        api_host: platform.api_host(),
        architectures: release.architectures(),
        versions: release.versions(),
        stamps: release.recorded.stamps.clone(),
        restored_at: state.restore().map(|restore| restore.at),
        images: images(&release.contents),
        config: config.clone(),
    };
    warn_of_kept_nodes(context, &cluster);
    multus::allow_its_token(context, &manifests, &mut cluster.config);
    manifests.add_built_in(&cluster)?;
    Ok((Wanted { cluster, keys: settled.keys.clone(), manifests }, state))
}

/// The API's virtual addresses that the masters hold themselves, and all that users may be given.
pub(crate) fn api_addresses(intent: &Intent) -> (Vec<std::net::IpAddr>, Vec<String>) {
    let Site::VSphere(_, vips) = &intent.site else { return Default::default() };
    let all = || vips.api.iter().map(|it| it.1);
    (all().filter(|_| !vips.user_managed).collect(), all().map(|it| it.to_string()).collect())
}

fn images(contents: &Contents) -> Images {
    let on_node = |image: &PodImage| Image {
        reference: image.reference.clone(),
        archive: format!("{}/{}", paths::RELEASE, image.archive),
    };
    let slipway_release::Images { pause, probe, coredns } = &contents.images;
    Images { pause: on_node(pause), probe: on_node(probe), coredns: on_node(coredns) }
}

fn warn_of_kept_nodes(context: &Context, cluster: &Cluster) {
    let config = &cluster.config;
    if matches!(config.platform, slipway_config::Platform::Existing(_)) {
        for Node { name, .. } in cluster.nodes.iter().filter(|it| cluster.host(it).is_none()) {
            let finding = Finding::warn(
                "config.nodes-kept",
                format!("{name} is no longer in the config, but is still in the cluster"),
            );
            context.events.finding(finding.subject(name).fix(format!(
                "Run `slipway destroy node {name}`, or add the host to the config again."
            )));
        }
        return;
    }
    let pools = [
        (Role::Master, "controlPlane", &config.control_plane),
        (Role::Worker, "compute[0]", &config.compute),
    ];
    for (role, field, pool) in pools {
        let (has, wants) =
            (cluster.nodes.iter().filter(|node| node.role == role).count(), pool.replicas);
        if has > wants as usize {
            let wants = counted(wants as usize, &format!("{role} node"));
            let summary = format!("the config asks for {wants}; the cluster keeps its {has}");
            let finding =
                Finding::warn("config.nodes-kept", summary).field(format!("{field}.replicas"));
            context.events.finding(finding.fix(
                "Lowering replicas deletes nothing. Run `slipway destroy node NAME`, or put the number back.",
            ));
        }
    }
}
