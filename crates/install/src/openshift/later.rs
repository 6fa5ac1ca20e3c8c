//! The commands that need no preflight: waiting, destroying, and asking the installer.

use std::path::PathBuf;
use std::time::Duration;

use slipway_config::{Document, FILE_NAME};
use slipway_finding::{Finding, Status};
use slipway_openshift::{Exit, Workshop};
use slipway_state::ClusterDir;
use tokio::time::Instant;

use super::program::{Program, Source};
use super::session::{Session, config_in};
use crate::diagnosis::Attempt;
use crate::request::{Request, not_chosen};
use crate::{Context, Failure, Milestone, Stage, installer};

/// A cluster keeps its installer, whatever release is asked for now.
async fn session(context: &Context, workshop: Workshop) -> Result<Session<'_>, Failure> {
    let Context { dir, naming, .. } = context;
    let is_fips = config_in(context).is_some_and(|config| config.is_fips);
    if let Some(pinned) = workshop.record()?.release {
        return Ok(Session::new(context, workshop, Program::of(context, &pinned, is_fips).await?));
    }
    let document = Document::read(&dir.root().join(FILE_NAME)).ok();
    let request = match Request::asked_for(naming, dir, document.as_ref()).await? {
        Some(asked) if asked.wanted().is_some() => asked,
        _ => Request::of_openshift_directory(&workshop).await?.ok_or_else(not_chosen)?,
    };
    let program = match naming.installer.as_ref().or(request.installer.as_ref()) {
        Some(path) => {
            Program { path: installer::locate(path), release_override: naming.overridden.clone() }
        }
        None => {
            let build = document.map(|it| {
                slipway_preflight::build_for(
                    &it.intent(slipway_config::Target::NEWEST_OPENSHIFT).pools,
                )
            });
            let source =
                Source::open(context, request.wanted().ok_or_else(not_chosen)?, build.as_deref())
                    .await?;
            source.verify(context, &context.skipped_checks).await?;
            Program::pinning(source.extract(context, is_fips).await?, &source.reference.to_string())
                .await
        }
    };
    Ok(Session::new(context, workshop, program))
}

/// `is_agents` takes the agent installer's wait. Returns the console's address, if it was named.
pub async fn wait(
    context: &Context,
    milestone: Milestone,
    is_agents: bool,
    timeout: Option<Duration>,
) -> Result<Option<String>, Failure> {
    let workshop = Workshop::of(&context.dir);
    if !workshop.is_in_use() && !context.dir.kubeconfig().exists() {
        let finding = Finding::fail(
            "cluster.not-found",
            format!("{} holds no cluster", context.dir.root().display()),
        );
        return Err(Failure::new(
            Stage::Other,
            finding.fix("Run `slipway create` there first, or choose another --dir."),
        ));
    }
    // Machines that booted in time have renewed theirs, so this only warns.
    if milestone == Milestone::Bootstrap {
        let stale =
            crate::preflight::certificates(&context.dir).into_iter().filter(Finding::is_failure);
        stale.for_each(|finding| {
            context.events.finding(Finding { status: Status::Warn, ..finding })
        });
    }
    let words: Vec<_> = is_agents.then_some("agent").into_iter().chain(milestone.words()).collect();
    let (attempt, session) = (Attempt::begin(context)?, session(context, workshop).await?);
    let ended = session.wait(&words, timeout.map(|it| Instant::now() + it)).await;
    Ok(attempt.conclude(context, ended).await?.console)
}

/// Returns whether there was anything to destroy.
pub async fn destroy(
    context: &Context,
    only_bootstrap: bool,
    is_confirmed: bool,
) -> Result<bool, Failure> {
    let (dir, workshop) = (&context.dir, Workshop::of(&context.dir));
    if !only_bootstrap && !workshop.is_in_use() && workshop.metadata().is_null() {
        return Ok(false);
    }
    let _lock = dir.lock()?;
    context.events.phase(
        "destroy",
        if only_bootstrap {
            "Destroying the bootstrap resources"
        } else {
            "Destroying the cluster"
        },
    );
    if only_bootstrap {
        return session(context, workshop).await?.remove_bootstrap().await.map(|()| true);
    }
    if finish_killed_destroy(context, &workshop)? {
        return Ok(true);
    }
    let ids = workshop.cluster_ids();
    let by_hand =
        "Remove the machines yourself. With --yes this then clears the directory, auth/ included.";
    // A damaged metadata.json goes to the installer too, since its cluster may exist.
    if workshop.metadata().is_null() && !dir.metadata().exists() {
        // The agent installer writes none, and its cluster may be running.
        if dir.kubeconfig().exists() && !is_confirmed {
            let finding = Finding::fail(
                "installer.failed",
                "there is no metadata.json, so the installer cannot find this cluster's machines",
            );
            return Err(Failure::new(Stage::Other, finding.fix(by_hand)));
        }
    } else {
        let (session, words) = (session(context, workshop.clone()).await?, ["destroy", "cluster"]);
        workshop.restore_metadata()?;
        workshop.begin_destroying(&ids)?;
        let ended = session.run(&words, None).await?;
        let has_no_platform = ended.exit == Exit::Code(1)
            && ended.errors.iter().any(|line| line.contains("no platform configured"));
        if !(has_no_platform && is_confirmed) {
            session.judge(&words, ended).map_err(|failure| match has_no_platform {
                true => Failure::new(failure.stage, failure.finding.fix(by_hand)),
                false => failure,
            })?;
        }
    }
    announce_saved_files(context, workshop.dismantle(&ids)?);
    Ok(true)
}

/// Clears the directory if an earlier run ended after the installer had destroyed the cluster.
pub(super) fn finish_killed_destroy(
    context: &Context,
    workshop: &Workshop,
) -> Result<bool, Failure> {
    let is_destroyed = workshop.is_destroyed()?;
    if is_destroyed {
        announce_saved_files(context, workshop.dismantle(&workshop.cluster_ids())?);
    }
    Ok(is_destroyed)
}

/// The stock `destroy cluster` gives no file back, so the next `create` or `destroy` does.
pub fn save_files_of_cleared_cluster(context: &Context) -> Result<(), Failure> {
    announce_saved_files(context, Workshop::of(&context.dir).save_files_of_cleared_cluster()?);
    Ok(())
}

fn announce_saved_files(context: &Context, folder: Option<PathBuf>) {
    if let Some(folder) = folder {
        context.events.info(format!(
            "Files that you wrote or edited for the old cluster are in {}, where no install reads them",
            folder.display()
        ));
    }
}

/// A command that only prints, or writes a template. Returns its standard output.
pub async fn pass_on(context: &Context, words: &[&str], writes: bool) -> Result<String, Failure> {
    let mut session = session(context, Workshop::of(&context.dir)).await?;
    if writes {
        let _lock = context.dir.lock()?;
        let ended = session.run(words, None).await.and_then(|it| session.judge(words, it));
        // The template stays. Nothing else is kept of a cluster that has not been begun.
        session.workshop.roll_back()?;
        let printed = ended?.stdout;
        // For a mistyped command, the installer prints its help and succeeds.
        if printed.contains("Usage:") {
            let summary = format!("the installer has no command `{}`", words.join(" "));
            let finding = Finding::fail("usage", summary).fix("Check the command's spelling.");
            return Err(Failure::new(Stage::Usage, finding));
        }
        return Ok(printed);
    }
    // Asking a question must leave nothing in the directory.
    let scratch =
        tempfile::tempdir().map_err(slipway_state::Error::io("write to", &std::env::temp_dir()))?;
    let _cleanup = slipway_state::Cleanup::of(scratch.path());
    session.workshop = Workshop::of(&ClusterDir::at(scratch.path())?);
    Ok(session.judge(words, session.run(words, None).await?)?.stdout)
}
