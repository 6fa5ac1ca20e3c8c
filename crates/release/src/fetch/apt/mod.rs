//! Packages through the machine's apt, with private state: nothing is installed, and no root is
//! needed. apt checks the signatures, and honours the machine's proxy and credentials.

mod distribution;
mod package;
mod repository;

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use slipway_finding::Progress;
use tokio::sync::OnceCell;

use self::distribution::Distribution;
use self::package::{Package, is_at_least};
use self::repository::{Problem, Repository};
use super::{Artifact, Failure, Fetched, MAX_DOWNLOAD_BYTES, digest_of};
use crate::recipe::Apt;
use crate::workspace::Workspace;
use crate::{Error, files};

const MAX_PACKAGES: usize = 500;

pub(super) struct Client {
    workspace: Arc<Workspace>,
    distribution: Result<Distribution, String>,
    /// One suite serves the whole build, so that programs and libraries match.
    repository: OnceCell<Result<Repository, Problem>>,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        match problem {
            Problem::Unavailable(reason) => Self::Unavailable(reason),
            Problem::Unverified(reason) => Self::Fatal(Error::Unverified(reason)),
        }
    }
}

impl Client {
    pub(super) fn new(workspace: &Arc<Workspace>) -> Self {
        let (workspace, distribution) = (Arc::clone(workspace), Distribution::detect());
        Self { workspace, distribution, repository: OnceCell::new() }
    }

    /// Why apt cannot be used on this machine at all.
    pub(super) fn unusable(&self) -> Option<String> {
        self.distribution.as_ref().err().cloned()
    }

    pub(super) async fn fetch(&self, component: &str, apt: &Apt) -> Result<Fetched, Failure> {
        let repository = self.repository.get_or_init(|| self.open()).await;
        let repository = repository.as_ref().map_err(Problem::clone)?;
        let lacks = |what| Failure::Unavailable(format!("{} has no {what}", repository.suite));
        let mut packages = repository.show(&apt.packages).await?;
        let version = version_among(&packages, apt).map_err(lacks)?;
        if apt.with_libraries {
            packages = libraries_of(repository, packages).await?;
        }
        let artifacts = self.download(repository, component, &packages).await?;
        Ok(Fetched { version, source: format!("apt {}", repository.suite), artifacts })
    }

    /// Whether apt has the packages, or nothing if its lists cannot be read.
    pub(super) async fn offers(&self, apt: &Apt) -> Option<bool> {
        let repository = self.repository.get_or_init(|| self.open()).await.as_ref().ok()?;
        Some(version_among(&repository.show(&apt.packages).await.ok()?, apt).is_ok())
    }

    async fn open(&self) -> Result<Repository, Problem> {
        let distribution =
            self.distribution.as_ref().map_err(|e| Problem::Unavailable(e.clone()))?;
        let mut failure = "the machine's apt sources name no mirror of its distribution".to_owned();
        let suites = distribution
            .suites(&repository::configured_sources().await?, &self.workspace.architecture);
        for (index, suite) in suites.iter().enumerate() {
            let events = &self.workspace.events;
            events.info(match index {
                0 => format!("Reading apt's package lists for {}", suite.name),
                _ => format!("Trying apt's {}, after {failure}", suite.name),
            });
            match Repository::open(self.workspace.new_path(), suite).await {
                Err(Problem::Unavailable(reason)) => failure = format!("{}: {reason}", suite.name),
                outcome => return outcome,
            }
        }
        Err(Problem::Unavailable(failure))
    }

    async fn download(
        &self,
        repository: &Repository,
        component: &str,
        packages: &[Package],
    ) -> Result<Vec<Artifact>, Failure> {
        let path_of = |package: &Package| self.workspace.cache.download(&package.digest);
        let mut missing = Vec::new();
        for package in packages {
            if digest_of(&path_of(package)).await.as_ref() != Some(&package.digest) {
                missing.push(package);
            }
        }
        let total = missing.iter().fold(0, |sum: u64, package| sum.saturating_add(package.size));
        if total > MAX_DOWNLOAD_BYTES {
            return Err(Failure::Unavailable("its packages are over the limit of 4 GiB".into()));
        }
        if !missing.is_empty() {
            let folder = self.workspace.new_path();
            files::create_folder(&folder)?;
            let progress = Progress::new(&self.workspace.events, format!("{component} from apt"));
            let mut download = std::pin::pin!(repository.download(&missing, &folder));
            let tick = Duration::from_millis(200);
            loop {
                let outcome = tokio::time::timeout(tick, &mut download).await;
                progress.report(folder_bytes(&folder), Some(total));
                if let Ok(outcome) = outcome {
                    break outcome?;
                }
            }
            for package in &missing {
                let file = folder.join(package.saved_as());
                if digest_of(&file).await.as_ref() != Some(&package.digest) {
                    let problem = format!("{} is not what the index lists", package.saved_as());
                    return Err(Error::Unverified(problem).into());
                }
                files::publish(&file, &path_of(package))?;
            }
        }
        let artifact = |package: &Package| Artifact {
            name: package.saved_as(),
            digest: package.digest.clone(),
            path: path_of(package),
            file: None,
        };
        Ok(packages.iter().map(artifact).collect())
    }
}

pub(crate) fn is_on_this_machine() -> bool {
    Distribution::detect().is_ok()
}

/// The component's version, or else what `packages` lack.
fn version_among(packages: &[Package], apt: &Apt) -> Result<String, String> {
    if let Some(name) = apt.packages.iter().find(|n| !packages.iter().any(|p| p.name == **n)) {
        return Err(name.clone());
    }
    let first = packages.iter().find(|package| Some(&package.name) == apt.packages.first());
    let version = first.map(Package::upstream_version).unwrap_or_default();
    match apt.minimum_version.as_ref().filter(|minimum| !is_at_least(&version, minimum)) {
        Some(minimum) => Err(format!("version {minimum} or later, only {version}")),
        None => Ok(version),
    }
}

/// The library packages among `packages` and all that they depend on.
async fn libraries_of(
    repository: &Repository,
    mut packages: Vec<Package>,
) -> Result<Vec<Package>, Problem> {
    let mut asked: Vec<String> = packages.iter().map(|package| package.name.clone()).collect();
    loop {
        let known = asked.len();
        for name in packages.iter().flat_map(|package| &package.depends) {
            if package::is_library(name) && !asked.contains(name) {
                asked.push(name.clone());
            }
        }
        if asked.len() > MAX_PACKAGES {
            return Err(Problem::Unavailable(format!("it needs over {MAX_PACKAGES} packages")));
        }
        if asked.len() == known {
            packages.retain(|package| package::is_library(&package.name));
            return Ok(packages);
        }
        packages.extend(repository.show(&asked[known..]).await?);
    }
}

fn folder_bytes(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
}
