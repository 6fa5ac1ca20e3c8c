//! All that comes before the first change: config, release, preflight and the cluster's shape.

use slipway_config::{
    DEFAULT_LOCAL_CONFIG, Document, FILE_NAME, Host, InstallConfig, Site, Target,
};
use slipway_finding::Finding;
use slipway_plan::{Cluster, Image, Images, Keys, Node, Role, assign_pod_subnets, paths};
use slipway_platform::Platform;
use slipway_platform::cloud::Cloud;
use slipway_platform::hosts::Hosts;
use slipway_platform::local::Local;
use slipway_release::{Contents, PodImage, host_architecture};
use slipway_state::{DirLock, write_new};

use crate::checks::{judge, report, skip};
use crate::cloud::provision::{self, Provisioner};
use crate::converge::Wanted;
use crate::hosts::{check, directory_copy};
use crate::manifests::Manifests;
use crate::preflight;
use crate::release::{self, Resolved};
use crate::request::{Request, not_chosen, refuse_openshift_directory};
use crate::state::{self, Identity, State};
use crate::{Context, Failure, Stage};

pub(crate) struct Prepared {
    pub(crate) wanted: Wanted,
    pub(crate) platform: Box<dyn Platform>,
    pub(crate) state: State,
    /// Where the machines are still to be created.
    pub(crate) provisioner: Option<Provisioner>,
    release: Resolved,
    /// What the directory held, if it held a cluster.
    earlier: Option<State>,
    has_config: bool,
}

/// A directory is created only once there is something to put in it.
pub(crate) async fn prepare_locked(context: &Context) -> Result<(Prepared, DirLock), Failure> {
    let lock = context.dir.root().exists().then(|| context.dir.lock()).transpose()?;
    let prepared = prepare(context).await?;
    match lock {
        Some(lock) => Ok((prepared, lock)),
        None => {
            // Another run may have made the directory meanwhile, so it is read again under the lock.
            let lock = context.dir.lock()?;
            let raced = context.dir.private().exists();
            Ok((if raced { prepare(context).await? } else { prepared }, lock))
        }
    }
}

/// Writes nothing outside the cache.
pub(crate) async fn prepare(context: &Context) -> Result<Prepared, Failure> {
    let earlier = State::read(&context.dir)?;
    let recorded = earlier.as_ref().map(|state| &state.release);
    let document = read_document(context, earlier.is_some())?;
    refuse_openshift_directory(&context.dir)?;
    let request =
        Request::choose(&context.naming, &context.dir, document.as_ref(), recorded).await?;
    let request = request.ok_or_else(not_chosen)?;
    let (has_config, is_openshift) =
        (document.is_some(), request.target(document.as_ref()) != Target::Kubernetes);
    let document = match document {
        Some(document) => document,
        None if is_openshift => return Err(request.unsupported()),
        None => Document::parse(FILE_NAME, DEFAULT_LOCAL_CONFIG.as_bytes())
            .map_err(|findings| Failure::of_all(Stage::Config, findings))?,
    };
    if earlier.is_none() && !is_openshift {
        preflight::refuse_foreign_files(&context.dir)?;
    }
    let mut manifests = Manifests::read(&context.dir)?;

    context.events.phase("preflight", "Checking the config and what it needs");
    let checked = preflight::of_directory(context, &document, &request, earlier.as_ref()).await?;
    report(context, Stage::Config, checked.of_file)?;
    judge(context, checked.checks)?;
    let config =
        document.for_kubernetes().config.filter(|_| checked.target == Some(Target::Kubernetes));
    let config = config.ok_or_else(|| request.unsupported())?;
    let identity = match &earlier {
        Some(state) => state.identity.clone(),
        None => Identity::generate(&config.name)?,
    };
    let keys =
        if earlier.is_some() { state::read_keys(&context.dir)? } else { state::generate_keys()? };
    let (intent, mut provisioner) = (document.intent(Target::Kubernetes), None);
    let is_cloud = matches!(intent.site, Site::Aws(_) | Site::VSphere(..));
    let (platform, release): (Box<dyn Platform>, _) = match &config.platform {
        slipway_config::Platform::Local(settings) => {
            let local = Local::configured(
                &context.dir,
                &context.cache,
                &identity.infra_id,
                &config,
                settings,
            )?;
            context.events.phase("release", "Getting the release");
            (
                Box::new(local),
                request
                    .resolve(context, recorded, &[host_architecture().to_owned()].into())
                    .await?,
            )
        }
        slipway_config::Platform::Existing(existing) if !existing.hosts.is_empty() => {
            let mut hosts =
                Hosts::configured(&context.dir, &context.ssh, &config, &existing.hosts)?;
            hosts.connect().await;
            if let Some(earlier) = &earlier {
                directory_copy::refuse_outdated(context, &hosts, earlier).await?;
            }
            judge(context, check::of_logins(&hosts, &config))?;
            context.events.phase("release", "Getting the release");
            let release = request.resolve(context, recorded, &check::architectures(&hosts)).await?;
            examine(context, &mut hosts, (&config, &existing.hosts), &release, &keys).await?;
            (Box::new(hosts), release)
        }
        _ if is_cloud => {
            let default =
                Cloud::recorded_architecture(&context.dir)?.unwrap_or(checked.default_architecture);
            let architectures = provision::architectures(&config, &default);
            context.events.phase("release", "Getting the release");
            let release = request.resolve(context, recorded, &architectures.clone().into()).await?;
            let cloud = Cloud::configured(
                &context.dir,
                &identity.infra_id,
                &default,
                &intent,
                &context.events,
            )
            .await?;
            let architectures = architectures.map(|it| (it.clone(), release.boot_images(&it)));
            provisioner = Some(Provisioner { cloud, intent: intent.clone(), architectures });
            (Box::new(Hosts::configured(&context.dir, &context.ssh, &config, &[])?), release)
        }
        _ => return Err(unsupported_platform()),
    };

    let mut state =
        earlier.clone().unwrap_or_else(|| State::new(identity, release.recorded.clone(), &config));
    state.release = release.recorded.clone();
    let nodes =
        assign_pod_subnets(&state.nodes, &platform.machines(), &config.networking.cluster_networks);
    state.set_nodes(nodes.map_err(Failure::at(Stage::Config))?);
    state.certificate_lifetime_seconds = config.kubernetes.certificate_lifetime.as_secs();
    let (virtual_addresses, api_fronts) = provision::api_addresses(&intent);
    let cluster = Cluster {
        virtual_addresses,
        api_fronts,
        nodes: state.nodes.clone(),
        machine_networks: platform.machine_networks(),
        api_host: platform.api_host(),
        architectures: release.architectures(),
        etcd_version: release.contents.version_of("etcd").unwrap_or_default().to_owned(),
        images: images(&release.contents),
        config,
    };
    if earlier.is_none() {
        release::warn_of_old_components(context, &release.contents);
    }
    warn_of_kept_nodes(context, &cluster);
    manifests.add_built_in(&cluster)?;
    Ok(Prepared {
        wanted: Wanted { cluster, keys, manifests },
        platform,
        state,
        provisioner,
        release,
        earlier,
        has_config,
    })
}

async fn examine(
    context: &Context,
    hosts: &mut Hosts,
    (config, listed): (&InstallConfig, &[Host]),
    release: &Resolved,
    keys: &Keys,
) -> Result<(), Failure> {
    let (trees, authority) = (release.trees(context).await?, keys.cluster.fingerprint());
    context.events.phase("hosts", "Checking the hosts, and the ways between them");
    let examined =
        check::examine(hosts, config, listed, Some(&authority), |it| trees.get(it).cloned()).await;
    report(
        context,
        Stage::Check,
        [examined.strangers, skip(&context.skipped_checks, examined.findings)].concat(),
    )
}

impl Prepared {
    /// Goes on with machines that have just been created, as with hosts that the config lists.
    pub(crate) async fn take_hosts(
        &mut self,
        context: &Context,
        mut hosts: Hosts,
        listed: &[Host],
    ) -> Result<(), Failure> {
        let config = &self.wanted.cluster.config;
        hosts.connect().await;
        directory_copy::refuse_outdated(context, &hosts, &self.state).await?;
        let is_bearable = |it: &Finding| {
            it.subject.as_ref().is_some_and(|name| name.starts_with("worker-"))
                && !hosts.is_up(it.subject.as_deref().unwrap_or_default())
        };
        let down = check::of_logins(&hosts, config).into_iter().filter(|it| !is_bearable(it));
        report(context, Stage::Infrastructure, down.collect())?;
        examine(context, &mut hosts, (config, listed), &self.release, &self.wanted.keys).await?;
        let nodes = assign_pod_subnets(
            &self.state.nodes,
            &hosts.machines(),
            &config.networking.cluster_networks,
        );
        self.wanted.cluster.nodes = nodes.map_err(Failure::at(Stage::Config))?;
        self.wanted.cluster.machine_networks = hosts.machine_networks();
        self.platform = Box::new(hosts);
        if self.state.nodes != self.wanted.cluster.nodes {
            self.state.set_nodes(self.wanted.cluster.nodes.clone());
            self.state.write(&context.dir)?;
        }
        Ok(())
    }

    pub(crate) fn already_has(&self, node: &Node) -> bool {
        self.earlier.as_ref().is_some_and(|state| state.nodes.contains(node))
    }

    pub(crate) fn write_default_config(&self, context: &Context) -> Result<(), Failure> {
        let path = context.dir.root().join(FILE_NAME);
        if !self.has_config && path.symlink_metadata().is_err() {
            write_new(&path, DEFAULT_LOCAL_CONFIG.as_bytes())?;
            context.events.info(format!("Wrote {}", path.display()));
        }
        Ok(())
    }

    /// Records the cluster before any of it exists, so that a run killed later can be resumed.
    pub(crate) async fn record(&self, context: &Context) -> Result<(), Failure> {
        let dir = &context.dir;
        self.write_default_config(context)?;
        dir.create_private()?;
        self.release.keep(context).await?;
        if self.earlier.is_none() {
            state::write_keys(dir, &self.wanted.keys)?;
        }
        if self.earlier.as_ref() != Some(&self.state) {
            self.state.write(dir)?;
        }
        self.state.write_metadata(dir)
    }
}

fn read_document(context: &Context, has_cluster: bool) -> Result<Option<Document>, Failure> {
    let path = context.dir.root().join(FILE_NAME);
    if path.symlink_metadata().is_ok() {
        return Document::read(&path)
            .map(Some)
            .or_else(|findings| report(context, Stage::Config, findings).map(|()| None));
    }
    let near_miss = path.with_extension("yml");
    let finding = if has_cluster {
        Finding::fail("config.invalid", format!("{} is missing", path.display()))
            .fix("Put back the config that this cluster was made with.")
    } else if near_miss.exists() {
        Finding::fail("config.invalid", format!("{} is not read", near_miss.display()))
            .fix(format!("Rename it to {FILE_NAME}."))
    } else {
        return Ok(None);
    };
    Err(Failure::new(Stage::Config, finding))
}

fn unsupported_platform() -> Failure {
    let finding = Finding::fail(
        "platform.unsupported",
        "this slipway installs Kubernetes only on local nodes, on hosts that exist, and on AWS and vSphere",
    );
    Failure::new(
        Stage::Config,
        finding.field("platform").fix(
            "Use `platform: {local: {}}`, aws or vsphere, or list hosts in platform.none.hosts.",
        ),
    )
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
                format!("{name} has left the config, but not the cluster"),
            );
            context.events.finding(
                finding
                    .subject(name)
                    .fix(format!("Run `slipway destroy node {name}`, or put it back.")),
            );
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
            let summary =
                format!("the config asks for {wants} {role} nodes; the cluster keeps its {has}");
            let finding =
                Finding::warn("config.nodes-kept", summary).field(format!("{field}.replicas"));
            context.events.finding(finding.fix(
                "Lowering replicas deletes nothing. Put the number back to end this warning.",
            ));
        }
    }
}
