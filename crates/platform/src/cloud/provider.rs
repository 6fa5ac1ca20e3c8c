//! What slipway needs of a cloud. Every method can be cut short and called again.

use std::net::IpAddr;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;

use super::{Built, Destroyed, Instance, KeptVolume, Order, PersistentVolumes};
use crate::{Error, Mode};

/// What the cloud has learnt from a booting machine so far.
#[derive(Default)]
pub(super) struct BootReport {
    pub(super) address: Option<IpAddr>,
    pub(super) host_keys: Vec<String>,
}

#[async_trait(?Send)]
pub(super) trait Provider {
    /// Creates what is missing. A dry run only lists it.
    async fn provision(&self, order: &Order<'_>, mode: Mode) -> Result<Built, Error>;

    async fn boot_report(&self, machine: &Instance) -> Result<BootReport, Error>;

    /// Whether a better address may follow the first one that a machine reports.
    fn addresses_change_during_boot(&self) -> bool {
        false
    }

    /// The machine's console and state, as named texts.
    async fn diagnostics(&self, machine: &Instance) -> Result<Vec<(&'static str, String)>, Error>;

    /// Returns whether the node had a machine.
    async fn destroy_machine(&self, node: &str) -> Result<bool, Error>;

    /// Also returns what could not be deleted. `ask_cluster` gives the volumes' reclaim policies.
    async fn destroy(
        &self,
        limit: Duration,
        ask_cluster: LocalBoxFuture<'_, Option<PersistentVolumes>>,
    ) -> Result<(Destroyed, Vec<String>), Error>;

    /// Whether `openshift-install` has made the resources that have this cluster's id.
    async fn is_openshift(&self) -> Result<bool, Error>;

    /// The masters to which a load balancer does not send users yet.
    async fn unhealthy_targets(&self) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    /// Takes the volumes that must stay from the cluster, before another program destroys it.
    async fn disown_kept_volumes(
        &self,
        _: Option<PersistentVolumes>,
    ) -> Result<Vec<KeptVolume>, Error> {
        Ok(Vec::new())
    }

    /// `None` where the masters can be reached directly.
    fn private_masters(&self) -> Option<&dyn PrivateMasters> {
        None
    }

    /// Ends the login, where the cloud keeps sessions.
    async fn close(self: Box<Self>) {}
}

/// What slipway also needs of a cloud whose masters are reached through a bootstrap machine.
#[async_trait(?Send)]
pub(super) trait PrivateMasters {
    async fn start_gateway(&self) -> Result<Option<Instance>, Error>;

    /// Returns whether there was a bootstrap machine.
    async fn destroy_gateway(&self) -> Result<bool, Error>;

    async fn directory_tag(&self) -> Result<Option<String>, Error>;

    async fn set_directory_tag(&self, text: &str) -> Result<(), Error>;
}
