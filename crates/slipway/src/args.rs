//! The commands and their options.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, Parser, Subcommand, ValueEnum};
use slipway_install::openshift::Consent;
use slipway_install::{Inquiry, Mode};
use slipway_registry::Location;
use slipway_registry::oci::go_name;

use crate::create::LocalOptions;
use crate::diagnosis::{Analyze, Gather};
use crate::help;
use crate::image::Image;
use crate::new_config::ConfigOptions;
use crate::node::Node;
use crate::openshift::Words;
use crate::release::Release;
use crate::stop::{Start, Stop};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);

/// Installs Kubernetes and OpenShift clusters from an install-config.yaml.
#[derive(Debug, Parser)]
#[command(
    name = "slipway",
    next_help_heading = "Options of every command",
    version,
    after_help = "To make a cluster on this machine:\n  slipway create cluster --release kubernetes --dir demo"
)]
pub(crate) struct Cli {
    /// The cluster directory
    #[arg(long, global = true, default_value = ".", value_name = "D")]
    pub(crate) dir: PathBuf,
    /// The output format of results. Progress goes to standard error
    #[arg(short, long, global = true, value_enum, default_value_t = Format::Text)]
    pub(crate) output: Format,
    /// How much progress to show
    #[arg(long, global = true, value_enum, ignore_case = true, default_value_t = Level::Info, value_name = "L")]
    pub(crate) log_level: Level,
    /// The release: kubernetes[:VERSION]; OpenShift's 4.19, 4.19.3 or stable-4.19; okd:VERSION; a
    /// pull spec; or oci:PATH
    #[arg(long, global = true, value_name = "R")]
    pub(crate) release: Option<String>,
    /// Use this openshift-install binary. Checks then apply to the release that it is pinned to
    #[arg(long, global = true, value_name = "PATH")]
    pub(crate) installer: Option<PathBuf>,
    /// Credentials for slipway's own pulls and pushes; by default podman's and Docker's
    #[arg(short = 'a', long, global = true, value_name = "F")]
    pub(crate) registry_config: Option<PathBuf>,
    /// Allow plain HTTP and unverified TLS to registries
    #[arg(long, global = true, num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true", hide_default_value = true, hide_possible_values = true, value_name = "BOOL", action = clap::ArgAction::Set)]
    pub(crate) insecure: bool,
    /// The update graph that resolves OpenShift versions
    #[arg(long, global = true, value_name = "URL")]
    pub(crate) graph_url: Option<url::Url>,
    /// An OpenPGP public key to trust for OpenShift releases, besides Red Hat's
    #[arg(long, global = true, value_name = "F")]
    pub(crate) signing_key: Vec<PathBuf>,
    /// A release's signature, or a ConfigMap of signatures from oc or oc-mirror
    #[arg(long, global = true, value_name = "F")]
    pub(crate) signature: Vec<PathBuf>,
    /// Continue even if the check with this id fails
    #[arg(long, global = true, value_name = "ID")]
    pub(crate) skip_check: Vec<String>,
    /// A folder of *.toml files with extra rules for diagnosing failures
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) rules: Vec<PathBuf>,
    /// An SSH private key, besides those of your SSH config and agent
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) key: Vec<PathBuf>,
    /// An SSH config to use in place of your own
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) ssh_config: Option<PathBuf>,
    /// Confirm a destructive step. Destroying a local cluster needs no confirmation
    #[arg(long, global = true)]
    pub(crate) yes: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Level {
    #[value(alias = "trace")]
    Debug,
    Info,
    #[value(alias = "warning")]
    Warn,
    #[value(aliases = ["fatal", "panic"])]
    Error,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Create a cluster, or files for one
    #[command(subcommand)]
    Create(Create),
    /// Stop a Kubernetes cluster, and keep its data
    #[command(subcommand)]
    Stop(Stop),
    /// Start a stopped Kubernetes cluster
    #[command(subcommand)]
    Start(Start),
    /// Open a shell on a node, or print its logs
    #[command(subcommand)]
    Node(Node),
    /// Upgrade a Kubernetes cluster to a newer release, while it keeps running
    #[command(subcommand)]
    Upgrade(Upgrade),
    /// Undo the last upgrade of a Kubernetes cluster
    #[command(subcommand)]
    Rollback(Rollback),
    /// Restore a Kubernetes cluster from a backup, or from a master that still has the data
    #[command(subcommand)]
    Restore(Restore),
    /// Replace credentials of a Kubernetes cluster, and revoke the old ones
    Rotate {
        #[arg(value_enum, value_name = "WHAT")]
        what: Rotation,
        #[command(flatten)]
        change: Change,
    },
    /// Check a config, and find what would make its install fail
    Preflight {
        /// A config, an Ansible inventory, a pull secret, a cluster directory, or - for standard input
        #[arg(value_name = "FILE")]
        config: Option<PathBuf>,
        /// Check only the file itself. If no release is named, the newest OpenShift rules apply
        #[arg(long)]
        offline: bool,
        /// Also fail if something could not be checked
        #[arg(long)]
        strict: bool,
    },
    /// Find the cause of a failed install, from any tool's logs
    Analyze(Analyze),
    /// Collect the machines' logs into a bundle, with secrets removed
    Gather(Gather),
    /// Describe a field of install-config.yaml, or a cause of failure
    Explain {
        /// A field such as networking.clusterNetwork, or a cause such as node.disk-full. `causes` lists
        /// all causes
        #[arg(value_name = "FIELD | CAUSE-ID")]
        field: Option<String>,
        /// Print a JSON Schema for editors instead
        #[arg(long, conflicts_with = "field")]
        schema: bool,
    },
    /// Wait for an install to reach a milestone
    #[command(subcommand)]
    WaitFor(WaitFor),
    /// Show the cluster's nodes and their components
    Status {
        /// List this user's local clusters instead, including those whose directory was deleted
        #[arg(long)]
        all: bool,
    },
    /// Run the release's kubectl on the cluster. All later arguments except --dir go to kubectl
    Kubectl,
    /// Run etcdctl on a master, with the cluster's endpoints and certificates. All later arguments except --dir go to etcdctl
    Etcdctl,
    /// Rebuild a lost cluster directory from a control-plane host
    Recover {
        /// As for ssh: [USER@]HOST, or ssh://USER@HOST:PORT
        #[arg(value_parser = ssh_host)]
        host: String,
    },
    /// Remove a cluster, or a part of one
    #[command(subcommand)]
    Destroy(Destroy),
    /// Work with release images
    #[command(subcommand)]
    Release(Release),
    /// Work with container images
    #[command(subcommand)]
    Image(Image),
    /// OpenShift's agent-based installer, as in `agent create image`
    Agent(Words),
    /// OpenShift's image-based installer
    ImageBased(Words),
    /// OpenShift's boot images: `coreos print-stream-json`
    Coreos(Words),
    /// Print slipway's version
    Version,
    /// Print a shell's completion script
    Completion { shell: clap_complete::Shell },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Create {
    /// Create the cluster. Run it again to resume, repair, restart or add nodes
    Cluster {
        /// Print the plan, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        local: LocalOptions,
        #[command(flatten)]
        wait: Wait,
    },
    /// Write a backup file for `restore cluster`. The file holds all of the cluster's secrets
    Backup {
        /// The file, or a folder for it; by default the cluster directory
        #[arg(long, value_name = "FILE")]
        to: Option<PathBuf>,
    },
    /// Write install-config.yaml. On a terminal, prompt for values that the options do not give
    InstallConfig(Box<ConfigOptions>),
    /// Write manifests/. What you edit or add there is applied by `create cluster`
    Manifests,
    /// Write the first-boot files for machines that you provision yourself
    IgnitionConfigs,
    /// Write the Ignition file for a single OpenShift node
    SingleNodeIgnitionConfig,
    /// Regenerate auth/kubeconfig, with a new certificate
    Kubeconfig {
        /// Also add the cluster to the file in KUBECONFIG, or else to ~/.kube/config. `destroy
        /// cluster` removes that entry
        #[arg(long)]
        merge: bool,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Upgrade {
    /// Upgrade to --release, or else to the config's release, or else to the newest patch version.
    /// Run it again to resume
    Cluster(Change),
}

#[derive(Debug, Subcommand)]
pub(crate) enum Rollback {
    /// Return to the previous release, whether or not the last upgrade finished. No data is lost
    Cluster(Change),
}

#[derive(Debug, Subcommand)]
pub(crate) enum Restore {
    /// Restore in place, or into an empty directory. Run it again to resume
    Cluster {
        /// A backup, a snapshot of etcd, or a master's own snapshot as `status` shows it. Without
        /// this, etcd is rebuilt from the master that has the newest data
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        #[command(flatten)]
        change: Change,
    },
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Rotation {
    /// Every administrator's kubeconfig
    Admin,
    /// The certificate authorities, and every certificate from them
    Ca,
    /// The key that signs service accounts' tokens
    ServiceAccountKey,
    /// The key that encrypts Secrets in etcd
    EncryptionKey,
    /// All of these, for example after a master's disk has been lost
    All,
}

#[derive(Debug, Args)]
pub(crate) struct Change {
    /// Run the checks and print the plan, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// How long each step may take, such as one node's restart
    #[arg(long, value_name = "D", value_parser = timeout, default_value = "10m")]
    pub(crate) timeout: Duration,
}

impl Change {
    pub(crate) fn mode(&self) -> Mode {
        if self.dry_run { Mode::DryRun } else { Mode::Apply }
    }
}

#[derive(Debug, Subcommand)]
pub(crate) enum WaitFor {
    /// Wait until the API is ready
    BootstrapComplete(Wait),
    /// Wait until nodes, DNS and the pod network are verified to work
    InstallComplete(Wait),
}

#[derive(Debug, Args)]
pub(crate) struct Wait {
    /// How long to wait for the cluster once its machines run, such as 90s or 20m. By default 10m
    /// for Kubernetes, and for OpenShift its installer's own limits
    #[arg(long, value_name = "D", value_parser = timeout)]
    pub(crate) timeout: Option<Duration>,
    /// Keep waiting even when the logs show that the install cannot succeed
    #[arg(long)]
    pub(crate) keep_waiting: bool,
    #[command(flatten)]
    pub(crate) machines: Machines,
}

/// OpenShift machines that the installer did not make.
#[derive(Debug, Args)]
pub(crate) struct Machines {
    /// The bootstrap machine, as [USER@]HOST. The user is core by default
    #[arg(long, value_name = "HOST", value_parser = ssh_host)]
    pub(crate) bootstrap: Option<String>,
    /// A control-plane machine
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = ssh_host)]
    pub(crate) master: Vec<String>,
}

impl Wait {
    pub(crate) fn for_kubernetes(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(600))
    }
}

#[derive(Debug, Subcommand)]
pub(crate) enum Destroy {
    /// Remove the cluster and its data. Your own files and retained cloud volumes are kept
    Cluster {
        /// For a Kubernetes cluster on AWS or vSphere whose directory is lost: the infrastructure id
        /// in its resources' tags
        #[arg(long, value_name = "ID", value_parser = infra_id)]
        infra_id: Option<String>,
        /// How long to wait for the cloud to delete the cluster's resources
        #[arg(long, value_name = "D", value_parser = timeout, default_value = "20m")]
        timeout: Duration,
    },
    /// Drain a node, remove it from etcd and the cluster, and delete its data
    Node {
        name: String,
        /// How long to wait for the node to drain, and for etcd
        #[arg(long, value_name = "D", value_parser = timeout, default_value = "10m")]
        timeout: Duration,
    },
    /// Remove the bootstrap machine
    Bootstrap,
}

impl Cli {
    pub(crate) fn consent(&self) -> Consent {
        if self.yes { Consent::Given } else { Consent::NotGiven }
    }

    pub(crate) fn inquiry(&self) -> Inquiry {
        let wait = match &self.command {
            Command::Create(Create::Cluster { wait, .. })
            | Command::WaitFor(WaitFor::BootstrapComplete(wait) | WaitFor::InstallComplete(wait)) => {
                Some(wait)
            }
            Command::Agent(words) => Some(&words.wait),
            _ => None,
        };
        let machines = match &self.command {
            Command::Gather(gather) => Some(&gather.machines),
            _ => wait.map(|it| &it.machines),
        };
        Inquiry {
            rules: self.rules.clone(),
            keeps_waiting: wait.is_some_and(|it| it.keep_waiting),
            bootstrap: machines.and_then(|it| it.bootstrap.clone()),
            masters: machines.map(|it| it.master.clone()).unwrap_or_default(),
        }
    }
}

impl Command {
    /// The others block on their input and leave signals their default effect, or handle them themselves.
    pub(crate) fn waits(&self) -> bool {
        !matches!(
            self,
            Self::Preflight { .. }
                | Self::Analyze(_)
                | Self::Node(_)
                | Self::Gather(Gather { redact: Some(_), .. })
                | Self::Image(Image::Check(_))
                | Self::Create(Create::InstallConfig(_))
        )
    }
}

/// Prints the help or a complaint, and gives the exit code, if there is no command to run.
pub(crate) fn parse(args: &[OsString]) -> Result<Cli, ExitCode> {
    let texts = || args.iter().map(|arg| arg.to_string_lossy());
    // Any later error would quote it, as the name of a file that is not there.
    if texts().any(|arg| arg.contains("auths") && arg.contains('{')) {
        let _ = writeln!(
            io::stderr(),
            "error: an argument holds a pull secret itself\n  fix: Put it in a file, and give that file's path."
        );
        return Err(ExitCode::from(2));
    }
    Cli::try_parse_from(args).map_err(|error| {
        let error = improved(error, args);
        // clap quotes a bad value, which may be `USER:PASSWORD@HOST`.
        let text = texts().fold(error.to_string(), |text, arg| {
            let passwords = [&*arg].into_iter().chain(arg.split(',')).filter_map(password_in);
            passwords.fold(text, |text, it| text.replace(&format!(":{it}@"), ":[secret]@"))
        });
        let _ = match text == error.to_string() {
            true => error.print(),
            false => write!(io::stderr(), "{text}"),
        };
        ExitCode::from(if error.use_stderr() { 2 } else { 0 })
    })
}

fn improved(mut error: clap::Error, args: &[OsString]) -> clap::Error {
    match (error.kind(), error.get(ContextKind::InvalidSubcommand)) {
        (ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand, _) => {
            return help::commands().try_get_matches_from(args).err().unwrap_or(error);
        }
        // kind and others spell it so.
        (_, Some(ContextValue::String(word))) if word == "delete" => {
            error.remove(ContextKind::SuggestedSubcommand);
            let tip = "to remove a cluster, run `slipway destroy cluster`";
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        _ => {}
    }
    error
}

fn password_in(text: &str) -> Option<&str> {
    let name = text.rsplit_once("@sha256:").map_or(text, |(name, _)| name);
    let (login, _) = name.rsplit_once('@')?;
    let login = login.split_once("://").map_or(login, |(_, login)| login);
    Some(login.split_once(':')?.1)
}

fn ssh_host(text: &str) -> Result<String, String> {
    match password_in(text) {
        Some(_) => Err("ssh takes no password there; write USER@HOST, and use a key".to_owned()),
        None => Ok(text.to_owned()),
    }
}

pub(crate) fn location(text: &str) -> Result<Location, String> {
    Location::parse(text, Path::new("")).map_err(|error| error.to_string())
}

/// In Go's spelling, from that or the kernel's, with or without `linux/`.
pub(crate) fn architecture(text: &str) -> Result<String, String> {
    let lower = text.trim().to_ascii_lowercase();
    let name = go_name(lower.strip_prefix("linux/").unwrap_or(&lower));
    match ["amd64", "arm64", "ppc64le", "s390x", "arm", "386", "riscv64"].contains(&name) {
        true => Ok(name.to_owned()),
        false => Err("write amd64, arm64, ppc64le or s390x".to_owned()),
    }
}

/// An architecture, or `multi`.
pub(crate) fn build(text: &str) -> Result<String, String> {
    if text == slipway_release::MULTI { Ok(text.to_owned()) } else { architecture(text) }
}

/// EC2 would take a `*` or `?` for a pattern.
fn infra_id(text: &str) -> Result<String, String> {
    let is_plain = text.len() <= 27
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    match text.rsplit_once('-') {
        Some((name, suffix)) if is_plain && !name.is_empty() && suffix.len() == 5 => {
            Ok(text.to_owned())
        }
        _ => Err("an infrastructure id is the cluster's name, a hyphen and five more characters, as in prod-x7k2p".to_owned()),
    }
}

pub(crate) fn timeout(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if duration.is_zero() || duration > LONGEST_TIMEOUT {
        return Err("it must be more than 0 and at most 7 days".to_owned());
    }
    Ok(duration)
}
