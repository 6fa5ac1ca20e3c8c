//! `restore cluster`. It is finished by running it again.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use slipway_finding::{Finding, listed};
use slipway_plan::{Balancing, CallName, Role, Snapshots, Version, Versions, call};
use slipway_platform::{Mode, Platform, PlatformKind};
use slipway_release::Contents;
use slipway_state::{Error, remove_if_present};

use crate::agents::{AgentError, Agents, each, too_old};
use crate::backup::Source;
use crate::backup::snapshot::TRANSFER_LIMIT;
use crate::converge::{Wanted, etcd, facts_of, no_data, save_keys};
use crate::deploy::deploy;
use crate::diagnosis::Attempt;
use crate::goal::{Goal, Restoring};
use crate::hosts::remove::keys_on_lost_disk;
use crate::installed::Installed;
use crate::provision::{self, PlannedStep, Provisioner};
use crate::recorded_release::{Direction, Upgrade};
use crate::recorded_restore::{Restore, RestoreStage};
use crate::release::Resolved;
use crate::settle::{Settled, settle};
use crate::state::{State, read_keys};
use crate::wanted::wanted;
use crate::{
    Confirm, Context, Failure, Stage, now, timestamp, upgrade_checks, with_bootstrap_machine,
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    pub name: String,
    pub version: String,
    /// False if etcd needed no rebuilding, and in a dry run.
    pub changed: bool,
    pub kubeconfig: PathBuf,
    /// The masters that were lost, and have been taken out of the cluster.
    pub removed_masters: Vec<String>,
    /// What a dry run would do.
    pub steps: Vec<PlannedStep>,
}

struct Run<'a> {
    context: &'a Context,
    settled: &'a Settled,
    /// It is `None` if the data comes from a master.
    source: Option<&'a Source>,
    undoes_upgrade: bool,
    /// Whether etcd had a quorum before this run. It is looked at only where that decides something.
    had_quorum: bool,
    mode: Mode,
    timeout: Duration,
    confirm: Confirm<'a>,
}

/// `from` is a backup, a snapshot, or `NODE:PATH` for a snapshot that a master has taken by itself.
pub async fn restore_cluster(
    context: &Context,
    from: Option<&Path>,
    (mode, timeout): (Mode, Duration),
    confirm: Confirm<'_>,
) -> Result<Restored, Failure> {
    let (dir, earlier) = (&context.dir, State::read(&context.dir)?);
    let source = match from {
        Some(from) => Some(open_source(context, from, earlier.as_ref()).await?),
        None => None,
    };
    let mut unpacked = Vec::new();
    if let (Some(source), None) = (&source, &earlier) {
        crate::request::refuse_openshift_directory(dir)?;
        unpacked = source.unpack_missing_files(dir).await?;
    }
    let outcome =
        restore(context, from.zip(source.as_ref()), earlier.as_ref(), (mode, timeout), confirm)
            .await;
    // The checks need those files in place, but a restore that has not begun leaves nothing behind.
    if !State::path(dir).exists() {
        unpacked.iter().try_for_each(|path| remove_if_present(path))?;
    }
    outcome
}

async fn restore(
    context: &Context,
    file: Option<(&Path, &Source)>,
    earlier: Option<&State>,
    (mode, timeout): (Mode, Duration),
    confirm: Confirm<'_>,
) -> Result<Restored, Failure> {
    let (dir, attempt, (from, source)) = (&context.dir, Attempt::begin(context)?, file.unzip());
    let backup = source.and_then(|source| source.backup.as_ref());
    let had_quorum = match earlier {
        Some(state) if source.is_none() || state.unfinished_restore().is_some() => {
            has_quorum(context, mode).await?
        }
        _ => false,
    };
    let undoes_upgrade = earlier.is_some_and(|state| {
        // A snapshot does not record its version, so the upgrade's is known only by its path.
        let is_its_snapshot =
            from.and_then(|it| it.canonicalize().ok()) == Some(Upgrade::snapshot(dir));
        state.upgrade().filter(|it| it.direction == Direction::Forward).is_some_and(|upgrade| {
            let minor = upgrade.from.kubernetes().series();
            let is_of_it = backup.is_some_and(|it| it.state.release.kubernetes().series() == minor);
            minor != state.release.kubernetes().series()
                && upgrade.from.has_current_agent(dir)
                && (is_its_snapshot || is_of_it)
        })
    });
    let settled =
        settle(context, Goal::Restore(Restoring { backup, undoes_upgrade }), mode).await?;
    let (mut provisioner, release) = provision::open(context, &settled).await?;
    let settled = &settled;
    let run = Run { context, settled, source, undoes_upgrade, had_quorum, mode, timeout, confirm };
    let outcome = run.carry_out(provisioner.as_mut(), &release).await;
    let outcome = attempt.conclude(context, outcome).await;
    provisioner.close().await;
    outcome
}

/// The API may be down for another reason, so the masters are asked too. A master that has loaded a
/// restore's data, of which a killed run has not heard, has a quorum alone. That does not count.
async fn has_quorum(context: &Context, mode: Mode) -> Result<bool, Failure> {
    let Ok(installed) = Installed::connected(context).await else { return Ok(false) };
    if installed.state.begun_restore().is_none() && installed.api_reads_from_etcd().await {
        return Ok(true);
    }
    let ask = async {
        let Installed { state, platform, .. } = Installed::connected(context).await?;
        let members = state.nodes.iter().filter(|node| state.etcd_members.contains(&node.name));
        let is_stopped = !members.clone().any(|node| platform.is_up(&node.name));
        if is_stopped
            && state.platform == Some(PlatformKind::Local)
            && state.unfinished_restore().is_none()
        {
            let finding =
                Finding::fail("node.down", "the cluster is stopped, and may need no restore");
            let fix =
                "Run `slipway create cluster`, which starts it and says if etcd has lost its data.";
            return Err(Failure::new(Stage::Check, finding.fix(fix)));
        }
        if let Some(begun) = state.begun_restore() {
            let masters = state.nodes.iter().filter(|node| node.role == Role::Master);
            let agents = Agents(platform.as_ref());
            let facts = each(masters, async |it| agents.call::<call::Facts>(&it.name, &()).await);
            if facts.await.into_iter().flatten().any(|it| it.last_restore > begun.earlier_at) {
                return Ok(false);
            }
        }
        Ok(!etcd::members_in_quorum(Agents(platform.as_ref()), members).await.is_empty())
    };
    match mode {
        Mode::Apply => with_bootstrap_machine(context, ask).await,
        Mode::DryRun => ask.await,
    }
}

async fn open_source(
    context: &Context,
    from: &Path,
    state: Option<&State>,
) -> Result<Source, Failure> {
    let name = from.display().to_string();
    context.events.phase("check", format!("Verifying {name}"));
    let keys = state.map(|_| read_keys(&context.dir)).transpose()?;
    let on_master = name.split_once(':').filter(|_| state.is_some() && !from.exists());
    let file = match on_master.and_then(|(node, path)| Some((node, Snapshots::time_in(path)?))) {
        Some((master, taken)) => {
            with_bootstrap_machine(context, download(context, master, taken)).await?
        }
        None => File::open(from).map_err(Error::io("read", from))?,
    };
    Source::open(file, &name, keys.as_ref())
}

async fn download(context: &Context, master: &str, taken: i64) -> Result<File, Failure> {
    let (Installed { platform, .. }, folder) =
        (Installed::connected(context).await?, context.dir.private());
    let file = tempfile::tempfile_in(&folder).map_err(Error::io("write to", &folder))?;
    let (to, request) =
        (file.try_clone().map_err(Error::io("write to", &folder))?, taken.to_string());
    let sent =
        platform.download(master, CallName::StoredSnapshot, request.as_bytes(), to, TRANSFER_LIMIT);
    sent.await.map(|()| file).map_err(|error| {
        let fix = "`slipway status` shows the masters that run, and their snapshots.";
        Failure::new(Stage::Check, AgentError::from(error).finding(master).fix(fix))
    })
}

impl Run<'_> {
    async fn carry_out(
        &self,
        provisioner: &mut dyn Provisioner,
        release: &Resolved,
    ) -> Result<Restored, Failure> {
        let Self { context, settled, timeout, .. } = *self;
        let (mut wanted, mut state) = wanted(context, settled, release, provisioner.platform())?;
        // The backup's objects may include a load balancer of its own, which slipway's must go on avoiding.
        if let Some(backup) = self.source.and_then(|it| it.backup.as_ref()) {
            state.has_own_balancer |= backup.state.has_own_balancer;
            wanted.cluster.balancing = Balancing::of(&settled.config, state.has_own_balancer);
        }
        let digest = self.source.map(|source| source.digest.clone());
        if self.had_quorum
            && digest.is_none()
            && state.begun_restore().is_some()
            && self.mode == Mode::Apply
        {
            context.events.info("etcd has its quorum, so the unfinished restore is cancelled");
            state.give_up_restore();
            state.write(&context.dir)?;
            remove_if_present(&Restore::snapshot_file(&context.dir))?;
        }
        let unfinished = state.unfinished_restore().filter(|it| it.stage != RestoreStage::Begun);
        if self.had_quorum && digest.is_none() && unfinished.is_none() {
            return Ok(self.result(&state, Vec::new()));
        }
        // Once the restored data serves, it may have writes that starting over would lose.
        let resumes = self.had_quorum
            && unfinished.is_some_and(|it| digest.is_none() || it.snapshot == digest);
        let lost = provisioner.leave_out_lost_masters(&wanted.cluster).await?;
        if let Some(member) = lost.iter().find(|name| resumes && state.etcd_members.contains(*name))
        {
            let finding = Finding::fail(
                "node.down",
                format!("{member} has joined the restored etcd, and does not answer"),
            );
            let fix = format!(
                "Bring that master back, or remove it with `slipway destroy node {member}`."
            );
            return Err(Failure::new(Stage::Infrastructure, finding.subject(member).fix(fix)));
        }
        let mut steps = Vec::new();
        if !resumes {
            self.change_release(release, &mut state)?;
            steps = self.steps(provisioner.platform(), &state, &lost).await?;
        }
        if self.mode == Mode::DryRun {
            let steps =
                steps.into_iter().map(|action| PlannedStep { node: None, action }).collect();
            return Ok(Restored { steps, ..self.result(&state, lost) });
        }
        provisioner.refuse_outdated(timeout).await?;
        if !resumes {
            (self.confirm)(&steps, &format!("Restore the cluster {}", state.identity.name))?;
            self.begin(&mut wanted, &mut state).await?;
        }
        state.remove_nodes(&lost);
        wanted.cluster.nodes.clone_from(&state.nodes);
        settled.record(context, release, &state).await?;
        if settled.earlier.is_none() {
            self.keep_snapshot().await?;
        }
        self.warn_of_credentials(&lost);
        provisioner.create_machines(release, &mut wanted.cluster, &mut state, timeout).await?;
        deploy(context, provisioner, wanted, &mut state, timeout).await?;
        Ok(Restored { changed: true, ..self.result(&state, lost) })
    }

    /// Notes in `state` that the nodes change their release on the way, if they do.
    fn change_release(&self, release: &Resolved, state: &mut State) -> Result<(), Failure> {
        let (context, to) = (self.context, release.versions());
        let of_data =
            self.source.and_then(|it| it.backup.as_ref()).map(|it| it.state.release.kubernetes());
        Failure::if_any(
            Stage::Check,
            Vec::from_iter(of_data.and_then(|it| misfit(it, to.kubernetes))),
        )?;
        if self.undoes_upgrade {
            state.turn_upgrade(Direction::Back);
        } else if release.recorded.digest != state.release.digest {
            let current = Contents::read(&state.release.tree(&context.dir))?;
            let from = Versions::of(|name| current.version_of(name));
            if from.kubernetes.series() != to.kubernetes.series() {
                let summary = format!(
                    "a restore cannot take Kubernetes from {} to {}",
                    from.kubernetes, to.kubernetes
                );
                let finding = Finding::fail("release.conflict", summary)
                    .fix("Name a release with the same minor version as the cluster.");
                return Err(Failure::new(Stage::Check, finding));
            }
            upgrade_checks::of_release(context, &self.settled.config, from, to)?;
            state.begin_upgrade(release.recorded.clone(), from.etcd.series() != to.etcd.series());
        } else if self.settled.earlier.is_some() && !state.release.has_current_agent(&context.dir) {
            let (major, minor) = to.kubernetes.series();
            let fix = format!(
                "Run `slipway upgrade cluster` first. If the API is down, add `--release kubernetes:{major}.{minor}` to this command, which then upgrades as part of the restore."
            );
            return Err(Failure::new(Stage::Check, too_old("restore etcd").fix(fix)));
        }
        // The restored data is served by the wanted release at once, and only by that.
        let changes_minor = crate::converge::rollout::changes_minor(state);
        if state.unfinished_upgrade().is_some() {
            state.change_upgrade(|it| {
                it.is_irreversible =
                    it.direction == Direction::Forward && (changes_minor || it.changes_etcd_minor);
            });
        }
        Ok(())
    }

    /// What the restore does and what it loses, in the words that the user confirms.
    async fn steps(
        &self,
        platform: &dyn Platform,
        state: &State,
        lost: &[String],
    ) -> Result<Vec<String>, Failure> {
        let masters =
            state.nodes.iter().filter(|it| it.role == Role::Master && !lost.contains(&it.name));
        let facts =
            facts_of(platform, masters.clone().filter(|it| platform.is_up(&it.name))).await?;
        let with_data = Vec::from_iter(facts.iter().filter(|it| it.1.has_etcd_data).map(|it| it.0));
        let is_all_seen = facts.len() == masters.count();
        let has_set_aside = state.unfinished_restore().is_some();
        let mut steps = vec![match self.source.map(|source| &source.backup) {
            None if is_all_seen && with_data.is_empty() && !has_set_aside => {
                return Err(Failure::new(Stage::Check, no_data()));
            }
            None => "rebuild etcd from the master with the newest data; any write that reached only the lost masters is lost".to_owned(),
            Some(Some(backup)) => format!(
                "put the cluster's objects back as they were at {}; every later change is lost, and volumes' data is not restored",
                timestamp(backup.taken)
            ),
            Some(None) => "put the cluster's objects back as they are in the snapshot, whose age and version of Kubernetes slipway cannot tell; every later change is lost, and volumes' data is not restored".to_owned(),
        }];
        if !with_data.is_empty() || self.settled.earlier.is_some() {
            let names =
                if with_data.is_empty() { "every master".to_owned() } else { listed(with_data) };
            steps
                .push(format!("stop the control plane, and set aside the data of etcd on {names}"));
        }
        if !lost.is_empty() {
            steps.push(format!("take {} out of the cluster, as lost", listed(lost)));
        }
        steps.extend(state.unfinished_upgrade().map(|_| {
            format!("change every node to another release, of Kubernetes {}", state.release.version)
        }));
        Ok(steps)
    }

    /// The snapshot and the keys that read it are stored before the state says that they are needed.
    async fn begin(&self, wanted: &mut Wanted, state: &mut State) -> Result<(), Failure> {
        let backup = self.source.and_then(|source| source.backup.as_ref());
        if let Some(earlier) = &self.settled.earlier {
            self.keep_snapshot().await?;
            if self.source.is_some() {
                wanted.keys.begin_reading_earlier_secrets(backup.map(|backup| &backup.keys));
                save_keys(self.context, &wanted.keys, &mut earlier.clone())?;
                state.note_new_keys();
            }
        }
        let backups_own =
            backup.and_then(|it| it.state.restore()).map_or(0, |it| it.at.saturating_add(1));
        state
            .begin_restore(self.source.map(|source| source.digest.clone()), now().max(backups_own));
        wanted.cluster.restored_at = state.restore().map(|restore| restore.at);
        Ok(())
    }

    async fn keep_snapshot(&self) -> Result<(), Failure> {
        match self.source {
            Some(source) => {
                source.copy_snapshot_to(&Restore::snapshot_file(&self.context.dir)).await
            }
            None => Ok(()),
        }
    }

    fn warn_of_credentials(&self, lost: &[String]) {
        let (events, Settled { earlier, keys, .. }) = (&self.context.events, self.settled);
        let fix = "If that master can be brought back, start it and run `slipway create cluster`. Otherwise wipe its disk, or make sure that it stays off and run `slipway rotate all`.";
        lost.iter().for_each(|master| events.finding(keys_on_lost_disk(master).fix(fix)));
        let Some(source) = self.source else { return };
        if earlier.is_none() {
            let summary = "every credential that worked when the backup was made works again, including any that was revoked later";
            let fix = "If you have rotated anything since that backup, run `slipway rotate all`. If that included the CAs, also wipe the earlier masters, since they cannot learn of this restore.";
            events.finding(Finding::warn("restore.old-credentials", summary).fix(fix));
        } else if source
            .backup
            .as_ref()
            .is_some_and(|it| it.keys.admin_group() != keys.admin_group())
        {
            events.info("The backup gave rights to an administrator's kubeconfig that was revoked later. That kubeconfig is revoked again");
        }
    }

    fn result(&self, state: &State, removed_masters: Vec<String>) -> Restored {
        Restored {
            name: state.identity.name.clone(),
            version: state.release.version.clone(),
            changed: false,
            kubeconfig: self.context.dir.kubeconfig(),
            removed_masters,
            steps: Vec::new(),
        }
    }
}

/// An API server reads what its own minor and the one before have written.
fn misfit(data: Version, release: Version) -> Option<Finding> {
    let (major, minor) = data.series();
    let fits = [(major, minor), (major, minor.saturating_add(1))].contains(&release.series());
    (!fits).then(|| {
        Finding::fail(
            "backup.other-version",
            format!("the backup is from Kubernetes {data}, and cannot be restored with {release}"),
        )
        .fix(format!(
            "Restore it into an empty directory, with `--release kubernetes:{major}.{minor}`."
        ))
    })
}
