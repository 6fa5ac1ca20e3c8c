//! Creating a cloud's machines, which are then installed as hosts.

use std::collections::BTreeMap;
use std::time::Duration;

use slipway_config::{Existing, Host, InstallConfig, Intent, NetworkType, Site};
use slipway_finding::{Finding, listed};
use slipway_plan::{Cluster, Destination, Node, Reach, Role, call, ports};
use slipway_platform::cloud::{Built, Cloud, Instance, Order, USER, login_key};
use slipway_platform::hosts::Hosts;
use slipway_release::BootImages;

use super::outdated::{Gateway, refuse_outdated};
use super::recorded::UNVERIFIED;
use crate::hosts::first_boot;
use crate::waiting::Stuck;
use crate::watch::Watch;
use crate::{Context, Failure, Stage, diagnosis};

/// A cloud that has been logged in to, and what is wanted of it.
pub(crate) struct Provisioner {
    pub(crate) cloud: Cloud,
    pub(crate) intent: Intent,
    /// The architecture and boot images of the control plane, and those of the workers.
    pub(crate) architectures: [(String, BootImages); 2],
}

/// The architectures of the control plane and of the workers. A pool with no machines asks for no release of its own.
pub(crate) fn architectures(config: &InstallConfig, default: &str) -> [String; 2] {
    let masters = config.control_plane.architecture.as_deref().unwrap_or(default);
    let workers = config.compute.architecture.as_deref().unwrap_or(default);
    [masters, if config.compute.replicas == 0 { masters } else { workers }].map(str::to_owned)
}

/// The API's virtual addresses that the masters hold themselves, and all that users may be given.
pub(crate) fn api_addresses(intent: &Intent) -> (Vec<std::net::IpAddr>, Vec<String>) {
    let Site::VSphere(_, vips) = &intent.site else { return Default::default() };
    let all = || vips.api.iter().map(|it| it.1);
    (all().filter(|_| !vips.user_managed).collect(), all().map(|it| it.to_string()).collect())
}

impl Provisioner {
    /// Creates what is missing. Without a login `key` it only lists that, for a dry run.
    async fn converge(
        &self,
        context: &Context,
        config: &InstallConfig,
        nodes: &[Node],
        key: Option<String>,
    ) -> Result<Built, Failure> {
        let networking = &config.networking;
        let order = Order {
            intent: &self.intent,
            architectures: [0, 1]
                .map(|at| (self.architectures[at].0.as_str(), &self.architectures[at].1)),
            nodes,
            has_own_cni: networking.network_type == NetworkType::None,
            allows_selinux: context.skipped_checks.iter().any(|it| it == "node.selinux-enforcing"),
            inner_networks: networking
                .cluster_networks
                .iter()
                .map(|it| it.cidr)
                .chain(networking.service_networks.clone())
                .collect(),
            first_boot: &first_boot::for_new_machines(config, key.clone()),
            cache: &context.cache,
        };
        Ok(self.cloud.converge(&order, key.is_none()).await?)
    }

    pub(crate) async fn dry_run(
        &self,
        context: &Context,
        cluster: &Cluster,
    ) -> Result<Built, Failure> {
        refuse_outdated(context, &self.cloud, Gateway::Forbidden).await?;
        self.converge(context, &cluster.config, &cluster.nodes, None).await
    }

    /// Creates the machines and waits for them to boot. `cluster` then lists them as its hosts.
    pub(crate) async fn provision(
        &self,
        context: &Context,
        cluster: &mut Cluster,
        limit: Duration,
    ) -> Result<(Hosts, Vec<Host>), Failure> {
        let Context { dir, events, .. } = context;
        events.phase("infrastructure", "Creating the infrastructure");
        let mut built = self
            .converge(context, &cluster.config, &cluster.nodes, Some(login_key(dir).await?))
            .await?;
        let mut down: BTreeMap<_, _> =
            built.gone.iter().map(|name| (name.clone(), gone(name))).collect();
        events.phase("boot", format!("Waiting for {} machines to boot", built.machines.len()));
        down.extend(await_logins(context, &self.cloud, &mut built, limit).await?);

        let config = &mut cluster.config;
        if config.networking.machine_networks.is_empty() {
            config.networking.machine_networks.clone_from(&built.networks);
        }
        let listed: Vec<_> = built.machines.iter().filter_map(host).collect();
        config.platform =
            slipway_config::Platform::Existing(Existing { on_aws: false, hosts: listed.clone() });
        cluster.api_fronts.extend(built.fronts.iter().cloned());
        let mut hosts = Hosts::configured(dir, &context.ssh, config, &listed)?;
        hosts.adopt(&built, cluster.api_fronts.first().cloned());
        down.into_iter().for_each(|(name, why)| hosts.give_up(&name, why));
        Ok((hosts, listed))
    }

    /// Users come in through a load balancer or a virtual address, so that has to work too.
    pub(crate) async fn until_served(&self, watch: &Watch<'_>) -> Result<(), Finding> {
        let addresses = api_addresses(&self.intent).0;
        let look = || async {
            let unserved = self
                .cloud
                .unserved()
                .await
                .map_err(|error| Stuck::on("the load balancer", &error))?;
            if !unserved.is_empty() {
                return Err(Stuck::new(format!(
                    "the load balancer's targets: {}",
                    listed(unserved)
                )));
            }
            let (Some(node), Some(address)) = (watch.nodes.last(), addresses.first()) else {
                return Ok(());
            };
            match watch
                .agents
                .call::<call::Reach>(
                    &node.name,
                    &vec![Destination::Port((*address, ports::API).into())],
                )
                .await
                .as_deref()
            {
                Ok([Reach::Open]) => Ok(()),
                _ => Err(Stuck::new(format!("the API to answer at {address}"))),
            }
        };
        watch
            .waits
            .until(|| async {
                // The waits ask more often than a cloud's API should be asked.
                let outcome = look().await;
                tokio::time::sleep(Duration::from_secs(u64::from(outcome.is_err()))).await;
                outcome
            })
            .await;
        Ok(())
    }
}

fn gone(name: &str) -> Finding {
    Finding::fail("cloud.resource-missing", format!("{name}: its machine no longer exists"))
        .subject(name)
        .fix(format!(
            "Run `slipway destroy node {name}`, and then `slipway create cluster` for a new one."
        ))
}

fn host(machine: &Instance) -> Option<Host> {
    Some(Host {
        name: machine.name.clone(),
        is_master: machine.role == Role::Master,
        address: machine.address?.to_string(),
        user: Some(USER.to_owned()),
        port: None,
        // Where the platform gives out addresses, it is not left to the host to have others.
        node_ip: machine.address.filter(|_| machine.provider_id.is_some()),
        labels: machine.labels.clone(),
        taints: Vec::new(),
        provider_id: machine.provider_id.clone(),
    })
}

/// Returns the workers that stayed silent, without which the install goes on. Any other machine ends it.
pub(super) async fn await_logins(
    context: &Context,
    cloud: &Cloud,
    built: &mut Built,
    limit: Duration,
) -> Result<Vec<(String, Finding)>, Failure> {
    let learns = context.skipped_checks.iter().any(|it| it == UNVERIFIED);
    let silent = cloud.await_logins(built, &context.ssh, limit, learns).await?;
    let files: Vec<_> = silent.iter().flat_map(|it| it.files.clone()).collect();
    let mut findings: Vec<_> = silent.into_iter().map(|it| it.finding).collect();
    let bundle = diagnosis::of_consoles(context, &files, &mut findings);
    let is_bearable = |it: &Finding| {
        !it.id.starts_with("ssh.host-key")
            && built
                .machines
                .iter()
                .any(|own| own.role == Role::Worker && it.subject.as_ref() == Some(&own.name))
    };
    if findings.iter().all(is_bearable) {
        return Ok(findings
            .into_iter()
            .map(|it| (it.subject.clone().unwrap_or_default(), it))
            .collect());
    }
    findings.sort_by_key(is_bearable);
    let stage = if findings[0].id == UNVERIFIED { Stage::Check } else { Stage::Infrastructure };
    Err(Failure { bundle, ..Failure::of_all(stage, findings) })
}
