//! Opening a directory for a command that changes a Kubernetes cluster.
//! The config, the platform and the release are
//! settled here once, and checked against what the cluster cannot change.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use slipway_config::{Document, FILE_NAME, InstallConfig, Intent, Target};
use slipway_finding::Finding;
use slipway_plan::Keys;
use slipway_platform::{Mode, PlatformKind};
use slipway_state::{DirLock, write_new};

use crate::backup::Backup;
use crate::checks::{judge, report};
use crate::goal::Goal;
use crate::recorded_release::RecordedRelease;
use crate::release::{Basis, Resolved};
use crate::request::{Request, refuse_openshift_directory};
use crate::state::{self, Identity, State};
use crate::{Context, Failure, Stage, preflight};

/// A directory whose config has passed preflight.
pub(crate) struct Settled {
    pub(crate) config: InstallConfig,
    pub(crate) intent: Intent,
    pub(crate) platform: PlatformKind,
    pub(crate) request: Request,
    /// The recorded release that the request stands for. It is `None` if that is still to be found.
    recorded: Option<RecordedRelease>,
    /// The architecture of the pools that name none.
    pub(crate) default_architecture: String,
    /// The state of the cluster that the directory already holds.
    pub(crate) earlier: Option<State>,
    pub(crate) identity: Identity,
    pub(crate) keys: Keys,
    /// The run is a restore, and so goes on without the masters that are lost.
    pub(crate) is_restore: bool,
    /// A directory that does not exist is created, and locked, only when something is written.
    lock: OnceCell<DirLock>,
}

/// Writes nothing outside the cache. A dry run takes no lock.
pub(crate) async fn settle(
    context: &Context,
    goal: Goal<'_>,
    mode: Mode,
) -> Result<Settled, Failure> {
    let Context { dir, events, .. } = context;
    let lock = match mode == Mode::Apply && dir.root().exists() {
        true => dir.lock()?.into(),
        false => OnceCell::new(),
    };
    let earlier = State::read(dir)?;
    let written = written_config(context, earlier.as_ref())?;
    refuse_openshift_directory(dir)?;
    let restoring = match goal {
        Goal::Restore(restoring) => Some(restoring),
        _ => None,
    };
    let backup = restoring.and_then(|it| it.backup);
    let (request, recorded) = goal.choose_release(context, written, earlier.as_ref()).await?;
    let document = match written {
        Some(document) => document.clone(),
        None => Document::parse(FILE_NAME, context.config.default.to_yaml().as_bytes())
            .map_err(|findings| Failure::of_all(Stage::Config, findings))?,
    };

    events.phase("preflight", "Checking the config and what it needs");
    let checked = preflight::of_directory(context, &document, &request, earlier.as_ref()).await?;
    report(context, Stage::Config, checked.of_file)?;
    judge(context, checked.checks)?;
    let config =
        document.for_kubernetes().config.filter(|_| checked.target == Some(Target::Kubernetes));
    let config = config.ok_or_else(|| request.unsupported())?;
    let (identity, keys) = match (&earlier, backup) {
        (Some(state), _) => (state.identity.clone(), state::read_keys(dir)?),
        (None, Some(Backup { state, keys, .. })) => {
            report(context, Stage::Config, state.conflicts_with_its_data(&config))?;
            (state.identity.on_new_machines(), keys.clone())
        }
        (None, None) => (Identity::generate(&config.name), state::generate_keys()?),
    };
    Ok(Settled {
        platform: PlatformKind::of_config(&config.platform)
            .ok_or_else(|| unsupported_platform(&config.platform))?,
        intent: document.intent(Target::Kubernetes),
        default_architecture: checked.default_architecture,
        config,
        request,
        recorded,
        earlier,
        identity,
        keys,
        is_restore: restoring.is_some(),
        lock,
    })
}

impl Settled {
    /// Gets the release, with a build for each of the machines' `architectures`.
    pub(crate) async fn release(
        &self,
        context: &Context,
        architectures: &BTreeSet<String>,
    ) -> Result<Resolved, Failure> {
        context.events.phase("release", "Getting the release");
        let basis = match (&self.recorded, &self.earlier) {
            (Some(recorded), _) => Basis::Recorded(recorded),
            (None, Some(state)) => Basis::UpgradeOf(&state.release),
            (None, None) => Basis::NewCluster,
        };
        self.request.resolve(context, basis, architectures).await
    }

    /// Creates and locks the directory if need be, and writes the default config if there is none.
    pub(crate) fn create_directory(&self, context: &Context) -> Result<(), Failure> {
        let Context { dir, config, events, .. } = context;
        if self.lock.get().is_none() {
            let _ = self.lock.set(dir.lock()?);
            // Another run has made the directory since this one looked, so nothing settled holds.
            if dir.private().exists() {
                return Err(slipway_state::Error::Locked { path: dir.root().to_owned() }.into());
            }
        }
        if !config.exists() {
            write_new(&config.path, config.default.to_yaml().as_bytes())?;
            events.info(format!("Wrote {}", config.path.display()));
        }
        Ok(())
    }

    /// Records the cluster before any of it exists, so that a run killed later can be resumed.
    pub(crate) async fn record(
        &self,
        context: &Context,
        release: &Resolved,
        state: &State,
    ) -> Result<(), Failure> {
        let dir = &context.dir;
        self.create_directory(context)?;
        dir.create_private()?;
        release.keep(context).await?;
        if self.earlier.is_none() {
            state::write_keys(dir, &self.keys)?;
        }
        if self.earlier.as_ref() != Some(state) || state.was_migrated() {
            state.write(dir)?;
        }
        state.write_metadata(dir)
    }
}

/// Returns `None` where the default config will do.
fn written_config<'a>(
    context: &'a Context,
    cluster: Option<&State>,
) -> Result<Option<&'a Document>, Failure> {
    let config = &context.config;
    if config.exists() {
        return config.read().map(Some);
    }
    let near_miss = config.path.with_extension("yml");
    let finding = if cluster.is_some() {
        Finding::fail("config.invalid", format!("{} is missing", config.path.display()))
            .fix("Put back the config that this cluster was made with.")
    } else if near_miss.exists() {
        Finding::fail("config.invalid", format!("{} is not read", near_miss.display()))
            .fix(format!("Rename it to {FILE_NAME}."))
    } else {
        return Ok(None);
    };
    Err(Failure::new(Stage::Config, finding))
}

fn unsupported_platform(platform: &slipway_config::Platform) -> Failure {
    let (summary, fix) = match platform.key() {
        "none" => (
            "platform.none lists no hosts to install Kubernetes on".to_owned(),
            "List them in platform.none.hosts, or use `platform: {local: {}}` for this machine.",
        ),
        other => (
            format!("slipway cannot create machines for Kubernetes on {other}"),
            "Create them yourself and list them in platform.none.hosts, or use local, aws or vsphere.",
        ),
    };
    let finding = Finding::fail("platform.unsupported", summary).field("platform").fix(fix);
    Failure::new(Stage::Config, finding)
}
