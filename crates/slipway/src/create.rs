//! `create`, which hands each of its stages to the engine that the release needs.

use serde_json::json;
use slipway_finding::Id;
use slipway_install::{self as install, Context, Engine, Failure, Mode, Naming, RELEASE_CHOICES};
use slipway_state::ClusterDir;

use crate::args::{Cli, Create};
use crate::commands::{context, naming};
use crate::output::{Output, text};
use crate::{new_config, openshift, questions};

/// On a terminal, the user is asked for the release if nothing names one.
pub(crate) async fn run(what: &Create, cli: &Cli, output: &Output) -> Result<(), Failure> {
    match create(what, naming(cli), cli, output).await {
        Err(failure) if failure.finding.is(Id::ReleaseNotChosen) && questions::on_a_terminal() => {
            let release = questions::text(&format!("Release ({RELEASE_CHOICES})"), None)?;
            create(what, Naming { release: Some(release), ..naming(cli) }, cli, output).await
        }
        outcome => outcome,
    }
}

async fn create(what: &Create, naming: Naming, cli: &Cli, output: &Output) -> Result<(), Failure> {
    let (stage, timeout, mode) = match what {
        Create::InstallConfig(options) => {
            let release = naming.release.or(naming.overridden);
            let path = new_config::run(&ClusterDir::at(&cli.dir)?, release, options, output)?;
            let path = path.display().to_string();
            return output.done(&json!({"installConfig": path}), &path);
        }
        Create::Backup { to } => {
            return crate::backup::create(to.as_deref(), &context(cli, output)?, output).await;
        }
        Create::Kubeconfig => {
            let path = install::create_kubeconfig(&context(cli, output)?)?.display().to_string();
            return output.done(&json!({"kubeconfig": path}), &path);
        }
        Create::Cluster { dry_run: true, wait } => ("cluster", wait.timeout, Mode::DryRun),
        Create::Cluster { wait, .. } => ("cluster", wait.timeout, Mode::Apply),
        Create::Manifests => ("manifests", None, Mode::Apply),
        Create::IgnitionConfigs => ("ignition-configs", None, Mode::Apply),
        Create::SingleNodeIgnitionConfig => ("single-node-ignition-config", None, Mode::Apply),
    };
    let context = &Context { naming, ..context(cli, output)? };
    let Engine::Kubernetes(engine) = Engine::for_create(context).await? else {
        return openshift::create(context, &["create", stage], timeout, mode, output).await;
    };
    let files = match what {
        Create::Cluster { dry_run: true, .. } => {
            let steps = install::plan_cluster(context, engine).await?;
            return output.done(&json!({"steps": steps}), &text::plan(&steps));
        }
        Create::Cluster { wait, .. } => {
            let created = install::create_cluster(context, engine, wait.for_kubernetes()).await?;
            return output.done(&created, &text::created(&created, &cli.dir, output.elapsed()));
        }
        Create::Manifests => install::create_manifests(context, engine).await?,
        Create::IgnitionConfigs => install::create_first_boot_files(context)?,
        _ => return Err(openshift::only_for_openshift(&format!("create {stage}"))),
    };
    let lines: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
    output.done(&json!({"files": lines}), &lines.join("\n"))
}
