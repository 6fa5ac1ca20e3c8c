//! The commands as they are for an OpenShift release, where its own installer does the work.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use slipway_finding::{Finding, shell_word};
use slipway_install::openshift::{self, Outcome, Waiter};
use slipway_install::{Context, Failure, Milestone, Mode, Stage};

use crate::output::Output;
use crate::overwrite::refuse_other_file;

/// How the installer's `graph` begins its file.
const GRAPH_START: &str = "strict digraph G {";

/// A group of the installer's commands, whose words are handed on.
#[derive(Debug, Args)]
pub(crate) struct Words {
    /// As for openshift-install. Its other options go after `--`
    #[arg(required = true, value_name = "WORDS")]
    words: Vec<String>,
    #[command(flatten)]
    pub(crate) wait: crate::args::Wait,
    /// For `graph`: the file to write
    #[arg(long, value_name = "F")]
    output_file: Option<String>,
}

pub(crate) async fn create(
    context: &Context,
    words: &[&str],
    timeout: Option<Duration>,
    mode: Mode,
    output: &Output,
) -> Result<(), Failure> {
    let outcome = openshift::create(context, words, timeout, mode).await?;
    let Outcome { release, version, kubeconfig, console, steps, .. } = &outcome;
    let dir = context.dir.root().display();
    let text = match kubeconfig {
        _ if mode == Mode::DryRun => format!(
            "With OpenShift {version} from {release}, `create cluster` would:\n  {}",
            steps.iter().map(|it| it.action.as_str()).collect::<Vec<_>>().join("\n  ")
        ),
        Some(kubeconfig) if words == ["create", "cluster"] => format!(
            "OpenShift {version} is ready ({}).\n\n  Use it:    export KUBECONFIG={}\n{}  Log in as: kubeadmin, with the password in {dir}/auth/kubeadmin-password",
            humantime::format_duration(Duration::from_secs(output.elapsed().as_secs())),
            shell_word(&kubeconfig.display().to_string()),
            console.iter().map(|url| format!("  Console:   {url}\n")).collect::<String>(),
        ),
        _ => format!(
            "Wrote the {} for OpenShift {version} in {dir}",
            words.last().unwrap_or(&"files")
        ),
    };
    output.done(&outcome, &text)
}

pub(crate) async fn wait(
    context: &Context,
    milestone: Milestone,
    waiter: Waiter,
    timeout: Option<Duration>,
    output: &Output,
) -> Result<(), Failure> {
    let console = openshift::wait(context, milestone, waiter, timeout).await?;
    let text = if milestone == Milestone::Bootstrap {
        "The bootstrap is complete."
    } else {
        "The install is complete."
    };
    output.done(&json!({"console": console}), text)
}

/// `agent`, `image-based` and `coreos`.
pub(crate) async fn group(
    name: &str,
    given: &Words,
    context: &Context,
    output: &Output,
) -> Result<(), Failure> {
    if let Some(file) = &given.output_file {
        refuse_other_file("--output-file", Path::new(file), GRAPH_START)?;
    }
    let file = given.output_file.iter().flat_map(|file| ["--output-file", file]);
    let words: Vec<_> =
        [name].into_iter().chain(given.words.iter().map(String::as_str)).chain(file).collect();
    match words[1..] {
        ["wait-for", "bootstrap-complete"] if name == "agent" => {
            wait(context, Milestone::Bootstrap, Waiter::AgentInstaller, given.wait.timeout, output)
                .await
        }
        ["wait-for", "install-complete"] if name == "agent" => {
            wait(context, Milestone::Install, Waiter::AgentInstaller, given.wait.timeout, output)
                .await
        }
        ["create", what, ..] if what.ends_with("-template") => {
            openshift::write_template(context, &words).await?;
            output.done(&json!({}), &format!("The template is in {}", context.dir.root().display()))
        }
        ["create", _, ..] => create(context, &words, None, Mode::Apply, output).await,
        ["create" | "wait-for", ..] => {
            let finding =
                Finding::fail("usage", format!("`{}` is not a whole command", words.join(" ")));
            Err(Failure::new(
                Stage::Usage,
                finding.fix("Write it as for openshift-install, as in `agent create image`."),
            ))
        }
        _ => {
            let context = Context { events: output.quiet().events(), ..context.clone() };
            output.print(&openshift::print(&context, &words).await?)
        }
    }
}

pub(crate) fn only_for_openshift(command: &str) -> Failure {
    let finding = Finding::fail(
        "usage",
        format!("`{command}` is for an OpenShift release, and none is named"),
    );
    Failure::new(Stage::Usage, finding.fix("Pass --release with its version, or --installer."))
}
