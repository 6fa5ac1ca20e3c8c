//! The versions of a cluster's components, and what differs between versions.

mod history;
mod known;
pub(crate) mod settings;
mod version;

pub use self::known::{Flag, Gate, RemovedApi, feature_gate, flag, removed_apis};
pub use self::version::Version;

/// The versions from which every flag and config follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Versions {
    pub kubernetes: Version,
    pub etcd: Version,
    pub containerd: Version,
}

impl Versions {
    /// Asks a release for its components' versions. A recipe may give any word as a version, and
    /// one that is no number counts as 0.0.0, which gets the oldest settings.
    pub fn of<'a>(version_of: impl Fn(&str) -> Option<&'a str>) -> Self {
        let read = |component| version_of(component).and_then(Version::parse).unwrap_or_default();
        Self { kubernetes: read("kubernetes"), etcd: read("etcd"), containerd: read("containerd") }
    }
}
