//! Packages through the machine's apt, with private state: nothing is installed, and no root is
//! needed. apt checks the signatures, and honours the machine's proxy and credentials.

mod distribution;
mod package;
mod repository;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use slipway_finding::Progress;
use tokio::sync::{Mutex, OnceCell};

use self::distribution::Distribution;
use self::package::Package;
use self::repository::{Problem, Repository};
use super::{Artifact, Failure, Fetched, MAX_DOWNLOAD_BYTES, digest_of};
use crate::recipe::{Apt, is_at_least};
use crate::workspace::Workspace;
use crate::{Error, files};

const MAX_PACKAGES: usize = 500;

pub(super) struct Client {
    workspace: Arc<Workspace>,
    distribution: Result<Distribution, String>,
    /// The suites that sources name. One more, with no name, serves the rest of the build, so that
    /// programs and libraries match.
    repositories: Mutex<BTreeMap<Option<String>, Arc<OnceCell<Opened>>>>,
}

type Opened = Result<Arc<Repository>, Problem>;

/// What a suite has of one source.
struct Offer {
    repository: Arc<Repository>,
    packages: Vec<Package>,
    version: String,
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
        Self { workspace, distribution, repositories: Mutex::default() }
    }

    /// Why apt cannot be used on this machine at all.
    pub(super) fn unusable(&self) -> Option<String> {
        self.distribution.as_ref().err().cloned()
    }

    pub(super) async fn fetch(&self, component: &str, apt: &Apt) -> Result<Fetched, Failure> {
        let Offer { repository, mut packages, version } =
            self.offer(apt).await?.map_err(Failure::Unavailable)?;
        if apt.with_libraries {
            packages = libraries_of(&repository, packages).await?;
        }
        let artifacts = self.download(&repository, component, &packages).await?;
        Ok(Fetched { version, source: format!("apt {}", repository.suite), artifacts })
    }

    /// Whether apt has the packages, or nothing if its lists cannot be read.
    pub(super) async fn offers(&self, apt: &Apt) -> Option<bool> {
        Some(self.offer(apt).await.ok()?.is_ok())
    }

    /// The inner error says what lists that could be read lack.
    async fn offer(&self, apt: &Apt) -> Result<Result<Offer, String>, Problem> {
        if let (Some(suite), Ok(distribution)) = (&apt.suite, &self.distribution)
            && !distribution.is_debian()
        {
            return Ok(Err(format!("{suite} is Debian's, and this machine is Ubuntu")));
        }
        let repository = self.repository(apt.suite.as_deref()).await?;
        let packages = repository.show(&apt.packages).await?;
        let mut version = version_among(&packages, apt);
        if apt.suite.is_some() {
            // The programs run with the libraries of the build's own suite.
            let libc = self.repository(None).await?.show(&["libc6".to_owned()]).await?;
            let libc = libc.first().map(Package::upstream_version).unwrap_or_default();
            version = version.and_then(|version| fit_libc(&packages, &libc).map(|()| version));
        }
        Ok(match version {
            Ok(version) => Ok(Offer { repository, packages, version }),
            Err(what) => Err(format!("{} has no {what}", repository.suite)),
        })
    }

    async fn repository(&self, suite: Option<&str>) -> Opened {
        let key = suite.map(str::to_owned);
        let cell = Arc::clone(self.repositories.lock().await.entry(key).or_default());
        cell.get_or_init(|| self.open(suite)).await.clone()
    }

    async fn open(&self, name: Option<&str>) -> Opened {
        let distribution =
            self.distribution.as_ref().map_err(|e| Problem::Unavailable(e.clone()))?;
        let mut failure = "the machine's apt sources name no mirror of its distribution".to_owned();
        let (configured, architecture) =
            (repository::configured_sources().await?, &self.workspace.architecture);
        let suites = match name {
            Some(name) => Vec::from_iter(distribution.named_suite(name, &configured, architecture)),
            None => distribution.suites(&configured, architecture),
        };
        for (index, suite) in suites.iter().enumerate() {
            let events = &self.workspace.events;
            events.info(match index {
                0 => format!("Reading apt's package lists for {}", suite.name),
                _ => format!("Trying apt's {}, after {failure}", suite.name),
            });
            match Repository::open(self.workspace.new_path(), suite).await {
                Err(Problem::Unavailable(reason)) => failure = format!("{}: {reason}", suite.name),
                outcome => return outcome.map(Arc::new),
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

/// Says what is lacking if one of the packages needs a newer C library.
fn fit_libc(packages: &[Package], libc: &str) -> Result<(), String> {
    let needs_newer =
        |it: &&Package| it.oldest_libc.as_ref().is_some_and(|o| !is_at_least(libc, o));
    match packages.iter().find(needs_newer) {
        Some(package) => Err(format!("{} that runs with glibc {libc}", package.name)),
        None => Ok(()),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_suites_package_must_run_with_the_releases_c_library() {
        let packages = Package::parse_all(&format!(
            "Package: tool\nVersion: 2\nArchitecture: amd64\nDepends: runc, libc6 (>= 2.42)\n\
             Size: 5\nSHA256: {}\n",
            slipway_registry::Digest::of(b"").hex()
        ));
        assert_eq!(fit_libc(&packages, "2.42"), Ok(()));
        assert_eq!(fit_libc(&packages, "2.41").unwrap_err(), "tool that runs with glibc 2.41");
    }
}
