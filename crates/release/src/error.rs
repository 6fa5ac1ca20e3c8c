//! What can go wrong with a release, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use slipway_finding::{Finding, Status, printable, redact};
use slipway_registry::{self as registry, Digest, PullError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{name} {problem}")]
    Setting { name: String, problem: String, fix: &'static str },
    #[error("there is no recipe for Kubernetes {requested:?}; there is one for {}", known.join(", "))]
    UnknownVersion { requested: String, known: Vec<String> },
    #[error("the recipe {origin} is not valid: {problem}")]
    Recipe { origin: String, problem: String },
    #[error("{} can only come from apt, and {reason}", components.join(", "))]
    NoApt { components: Vec<String>, reason: String },
    #[error("no source has {component}: {}", attempts.join("; "))]
    Unavailable { component: String, attempts: Vec<String> },
    #[error("{download} has the hash {actual}, but should have {expected}")]
    Mismatch { download: String, expected: Digest, actual: Digest },
    #[error("apt could not verify what its mirror sent: {0}")]
    Unverified(String),
    #[error("cannot take {component} from its download: {problem}")]
    Package { component: String, problem: String },
    #[error("{program} cannot go into a release: {problem}")]
    Program { program: String, problem: String },
    #[error("{program} needs {library}, which no component supplies")]
    MissingLibrary { program: String, library: String },
    #[error("{subject} is built for {actual}, not for {expected}")]
    Architecture { subject: String, actual: String, expected: String },
    #[error("{} is not a usable Kubernetes release: {problem}", path.display())]
    Invalid { path: PathBuf, problem: String },
    #[error("{} has release format {found}, and this slipway reads up to {known}", path.display())]
    NewerFormat { path: PathBuf, found: u64, known: u32 },
    #[error("{} holds other images, which writing the release there would hide", .0.display())]
    OtherImages(PathBuf),
    #[error("a blob was removed from the cache: {0}")]
    CacheDamaged(#[source] registry::Error),
    #[error("another process has held {} for {minutes} minutes", lock.display())]
    Busy { lock: PathBuf, minutes: u64 },
    #[error("preparing the release was interrupted: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
    #[error("{what}: {error}")]
    Pull { what: String, error: PullError },
    #[error("the image in {origin} is not a release: {problem}")]
    NotARelease { origin: String, problem: String },
    #[error("the release {version} has no installer for this machine: {problem}")]
    NoInstaller { version: String, problem: String },
    #[error("the update graph cannot be read: {0}")]
    Graph(String),
    #[error("no release {name} is known for {architecture}{}", newest.as_ref().map(|it| format!("; the newest in its channel is {it}")).unwrap_or_default())]
    NoSuchRelease { name: String, architecture: String, newest: Option<String> },
    #[error("the architectures' sources gave different versions of Kubernetes: {0}")]
    MixedVersions(String),
    #[error(transparent)]
    Store(#[from] registry::Error),
}

impl From<PullError> for Error {
    fn from(error: PullError) -> Self {
        Self::Pull { what: "the release".to_owned(), error }
    }
}

impl Error {
    /// It is `unknown` where only this machine may be at fault.
    pub fn finding(&self) -> Finding {
        let (id, fix) = self.cause();
        let finding = Finding::fail(id, printable(&redact(&self.to_string()))).fix(fix);
        match self {
            Self::Unavailable { component: subject, .. }
            | Self::Package { component: subject, .. }
            | Self::Program { program: subject, .. }
            | Self::MissingLibrary { program: subject, .. }
            | Self::Architecture { subject, .. } => finding.subject(printable(subject)),
            Self::Pull { what, error } => error.finding(what),
            Self::Graph(_) => Finding { status: Status::Unknown, ..finding },
            _ => finding,
        }
    }

    fn cause(&self) -> (&'static str, &'static str) {
        match self {
            Self::Io { source, .. } | Self::Store(registry::Error::Io { source, .. }) => {
                match source.kind() {
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                        ("release.disk-full", "Free 2 GiB, or set SLIPWAY_CACHE to another disk.")
                    }
                    _ => ("release.file-error", "Check the path and its permissions."),
                }
            }
            Self::Setting { fix, .. } => ("release.setting-invalid", fix),
            Self::UnknownVersion { .. } => (
                "release.version-unknown",
                "Choose one of these or a patch of it, or build another with `release new --recipe FILE`.",
            ),
            Self::Recipe { .. } => (
                "release.recipe-invalid",
                "Correct the recipe; the built-in kubernetes.yaml describes each field.",
            ),
            Self::NoApt { .. } => (
                "package.unavailable",
                "Let slipway reach upstream's downloads and images. Or run `slipway release new \
                 --to oci:PATH` on Debian or Ubuntu, copy PATH here, and use `--release oci:PATH`.",
            ),
            Self::Unavailable { .. } => (
                "package.unavailable",
                "Check the network and HTTPS_PROXY, then run again; downloads resume. Offline, \
                 use `--release oci:PATH` with a release built elsewhere.",
            ),
            Self::Mismatch { .. } | Self::Unverified(_) => (
                "release.download-mismatch",
                "Run the command again. If the error recurs, the server or a proxy alters \
                 the file, or the recipe's hash is wrong.",
            ),
            Self::Package { .. } => {
                ("release.component-invalid", "Correct the component's sources in the recipe.")
            }
            Self::Program { .. } => {
                ("release.component-invalid", "Use a static build, or one linked with glibc.")
            }
            Self::MissingLibrary { .. } => (
                "release.library-missing",
                "Add the library's package to the recipe's `libraries` component.",
            ),
            Self::Architecture { .. } => {
                ("release.arch-mismatch", "Use a build for that architecture.")
            }
            Self::NewerFormat { .. } => (
                "release.format-too-new",
                "Use the slipway that built the release, or a newer one.",
            ),
            Self::Busy { .. } => {
                ("release.cache-busy", "End that process, or set SLIPWAY_CACHE to another folder.")
            }
            Self::CacheDamaged(_) => {
                ("release.cache-damaged", "Run the command again, which replaces the blob.")
            }
            Self::Interrupted(_) => ("release.interrupted", "Run the command again."),
            Self::OtherImages(_) | Self::Store(registry::Error::Occupied(_)) => {
                ("release.destination-occupied", "Choose a new or empty folder.")
            }
            Self::Graph(_) => (
                "release.graph-unreachable",
                "Check the network, or pass --graph-url. With no graph, name an exact version or \
                 a pull spec, or list the release's mirror in imageDigestSources.",
            ),
            Self::NoSuchRelease { .. } => (
                "release.version-unknown",
                "Choose another version or channel, mirror this one, or give its pull spec.",
            ),
            Self::NoInstaller { .. } => (
                "release.installer-missing",
                "Run slipway on a machine of the release's architecture, or pass --installer.",
            ),
            Self::MixedVersions(_) => {
                ("release.version-unknown", "Name one exactly, as in --release kubernetes:1.34.3.")
            }
            Self::NotARelease { .. } | Self::Pull { .. } => {
                ("release.invalid", "Name the release image itself, not one of its components.")
            }
            Self::Invalid { .. } | Self::Store(_) => (
                "release.invalid",
                "Copy the release again, or rebuild it with `slipway release new --to oci:PATH`.",
            ),
        }
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }

    pub(crate) fn invalid(path: &Path, problem: impl ToString) -> Self {
        Self::Invalid { path: path.to_owned(), problem: printable(&problem.to_string()) }
    }

    pub(crate) fn package(component: &str, problem: impl ToString) -> Self {
        Self::Package { component: component.to_owned(), problem: printable(&problem.to_string()) }
    }

    pub(crate) fn program(program: &str, problem: impl ToString) -> Self {
        Self::Program { program: program.to_owned(), problem: problem.to_string() }
    }
}
