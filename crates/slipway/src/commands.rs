//! From a parsed command to the library call that does it, and on to its output.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;

use clap::CommandFactory;
use serde_json::json;
use slipway_finding::Finding;
use slipway_install::openshift::is_meant;
use slipway_install::{
    self as install, Context, Failure, Milestone, Naming, RELEASE_CHOICES, Registries, Stage,
};
use slipway_release::{Cache, Sources, host_architecture};
use slipway_state::ClusterDir;

use crate::args::{Cli, Command, Create, WaitFor};
use crate::output::{Output, text};
use crate::{destroy, diagnosis, image, new_config, openshift, preflight, questions, release};

const RELEASE_OVERRIDE: &str = "OPENSHIFT_INSTALL_RELEASE_IMAGE_OVERRIDE";

/// `Some` is a failure that the printed result has already shown.
pub(crate) async fn run(
    cli: &Cli,
    kubectl_args: Vec<OsString>,
    output: &Output,
) -> Result<Option<Stage>, Failure> {
    diagnosis::warn_of_unknown_skips(cli, output);
    let context = || context(cli, output);
    match &cli.command {
        Command::Preflight { config, offline, strict } => {
            return preflight::run(cli, config.as_deref(), *offline, *strict, output).await;
        }
        Command::Explain { schema: true, .. } => {
            output.print(&format!("{:#}", slipway_config::json_schema()))
        }
        Command::Explain { field, .. } => {
            diagnosis::explain(field.as_deref().unwrap_or_default(), cli, output)
        }
        Command::Analyze(args) => diagnosis::analyze(args, cli, output).await,
        Command::Gather(args) => diagnosis::gather(args, cli, output).await,
        Command::Create(what) => create_asking(what, cli, output).await,
        Command::WaitFor(what) => {
            let (milestone, wait, reached) = match what {
                WaitFor::BootstrapComplete(wait) => {
                    (Milestone::Bootstrap, wait, "The API is ready.")
                }
                WaitFor::InstallComplete(wait) => {
                    (Milestone::Install, wait, "The install is complete.")
                }
            };
            if is_meant(&context()?).await? {
                return openshift::wait(&context()?, milestone, false, wait.timeout, output)
                    .await
                    .map(|()| None);
            }
            let context = context()?;
            install::with_bootstrap_machine(
                &context,
                install::wait_for(&context, milestone, wait.for_kubernetes()),
            )
            .await?;
            output.done(&json!({}), reached)
        }
        Command::Status { all: false } => {
            let status = install::status(&context()?).await?;
            output.result(&status, &text::status(&status))
        }
        Command::Status { all: true } => {
            let context = context()?;
            let listed =
                slipway_platform::local::list(&context.cache).into_iter().filter_map(|entry| {
                    let unreadable = |error: slipway_platform::Error| Finding {
                        status: slipway_finding::Status::Warn,
                        ..error.finding()
                    };
                    entry.map_err(|error| output.aside(&unreadable(error))).ok()
                });
            let clusters: Vec<_> = listed.collect();
            output.result(&json!({"clusters": clusters}), &text::clusters(&clusters))
        }
        Command::Kubectl => {
            let error = install::kubectl(&context()?, &kubectl_args).await?.exec();
            Err(system_failure("run kubectl", &error))
        }
        Command::Destroy(what) => destroy::run(what, &context()?, cli.yes, output).await,
        Command::Recover { host } => {
            let name = install::recover(&context()?, host).await?;
            output.done(
                &json!({"name": name}),
                &format!("{} is the directory of the cluster {name} again.", cli.dir.display()),
            )
        }
        Command::Agent(words) => openshift::group("agent", words, &context()?, output).await,
        Command::ImageBased(words) => {
            openshift::group("image-based", words, &context()?, output).await
        }
        Command::Coreos(words) => openshift::group("coreos", words, &context()?, output).await,
        Command::Release(command) => release::run(command, &context()?, output).await,
        Command::Image(command) => return image::run(command, cli, output).await,
        Command::Version => {
            let (version, architecture) = (env!("CARGO_PKG_VERSION"), host_architecture());
            let result = json!({"version": version, "architecture": architecture});
            output.result(&result, &format!("slipway {version}\narchitecture {architecture}"))
        }
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "slipway", &mut script);
            output.print(&String::from_utf8_lossy(&script))
        }
    }
    .map(|()| None)
}

pub(crate) fn naming(cli: &Cli) -> Naming {
    let overridden = std::env::var(RELEASE_OVERRIDE).ok().filter(|release| !release.is_empty());
    Naming { release: cli.release.clone(), overridden, installer: cli.installer.clone() }
}

pub(crate) fn registries(cli: &Cli) -> Registries {
    Registries {
        credentials: cli.registry_config.clone(),
        insecure: cli.insecure,
        graph_url: cli.graph_url.clone(),
        signing_keys: cli.signing_key.clone(),
        signatures: cli.signature.clone(),
    }
}

pub(crate) fn context(cli: &Cli, output: &Output) -> Result<Context, Failure> {
    Ok(Context {
        dir: ClusterDir::at(&cli.dir)?,
        cache: Cache::from_env()?,
        sources: Sources::from_env()?,
        naming: naming(cli),
        registries: registries(cli),
        skipped_checks: cli.skip_check.clone(),
        inquiry: cli.inquiry(),
        ssh: slipway_platform::ssh::Settings::new(cli.ssh_config.clone(), cli.key.clone()),
        agent: std::env::current_exe()
            .map_err(|error| system_failure("find this program", &error))?,
        events: output.events(),
    })
}

/// On a terminal, a release that nothing names is asked for.
async fn create_asking(what: &Create, cli: &Cli, output: &Output) -> Result<(), Failure> {
    match create(what, naming(cli), cli, output).await {
        Err(failure)
            if failure.finding.id == "release.not-chosen" && questions::on_a_terminal() =>
        {
            let release = questions::text(&format!("Release ({RELEASE_CHOICES})"), None)?;
            create(what, Naming { release: Some(release), ..naming(cli) }, cli, output).await
        }
        outcome => outcome,
    }
}

async fn create(what: &Create, naming: Naming, cli: &Cli, output: &Output) -> Result<(), Failure> {
    let context =
        || context(cli, output).map(|context| Context { naming: naming.clone(), ..context });
    let (stage, timeout, is_dry) = match what {
        Create::Cluster { dry_run, wait } => ("cluster", wait.timeout, *dry_run),
        Create::Manifests => ("manifests", None, false),
        Create::IgnitionConfigs => ("ignition-configs", None, false),
        Create::SingleNodeIgnitionConfig => ("single-node-ignition-config", None, false),
        Create::InstallConfig(_) | Create::Kubeconfig => ("", None, false),
    };
    if !stage.is_empty() && is_meant(&context()?).await? {
        return openshift::create(&context()?, &["create", stage], timeout, is_dry, output).await;
    }
    match what {
        Create::SingleNodeIgnitionConfig => {
            Err(openshift::only_for_openshift(&format!("create {stage}")))
        }
        Create::InstallConfig(options) => {
            let release = naming.release.or(naming.overridden);
            let path = new_config::run(&ClusterDir::at(&cli.dir)?, release, options, output)?
                .display()
                .to_string();
            output.done(&json!({"installConfig": path}), &path)
        }
        Create::Cluster { dry_run: true, .. } => {
            let steps = install::plan_cluster(&context()?).await?;
            output.done(&json!({"steps": steps}), &text::plan(&steps))
        }
        Create::Cluster { wait, .. } => {
            let created = install::create_cluster(&context()?, wait.for_kubernetes()).await?;
            output.done(&created, &text::created(&created, &cli.dir, output.elapsed()))
        }
        Create::Manifests | Create::IgnitionConfigs => {
            let files = match what {
                Create::Manifests => install::create_manifests(&context()?).await?,
                _ => install::create_first_boot_files(&context()?)?,
            };
            let lines: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
            output.done(&json!({"files": lines}), &lines.join("\n"))
        }
        Create::Kubeconfig => {
            let path = install::create_kubeconfig(&context()?)?.display().to_string();
            output.done(&json!({"kubeconfig": path}), &path)
        }
    }
}

pub(crate) fn interrupted() -> Failure {
    let finding =
        Finding::fail("interrupted", "interrupted").fix("Run the same command again to go on.");
    Failure::new(Stage::Interrupted, finding)
}

pub(crate) fn system_failure(action: &str, error: &io::Error) -> Failure {
    Failure::new(
        Stage::Other,
        Finding::fail("system.failed", format!("cannot {action}: {error}"))
            .fix("Mend that, and run the same command again."),
    )
}
