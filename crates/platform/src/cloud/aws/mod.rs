//! AWS. Each step looks before it creates, so any run can be cut short and done again.
//!
//! slipway sets each node's `providerID` and zone labels itself, so kubelets do not get
//! `--cloud-provider=external`. The settings that `docs/aws.md` gives for the cloud controller and
//! the EBS driver come from those programs' source code, and have not been run.

mod account;
mod balancers;
mod destroy;
mod dns;
mod groups;
mod instances;
mod kinds;
mod network;
mod pools;
mod volumes;

use std::cell::RefCell;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;
use slipway_config::Site;
use slipway_config::aws::Aws;

pub(super) use self::account::Account;
pub(super) use self::instances::Launch;
use super::provider::{BootReport, PrivateMasters, Provider};
use super::{Built, Destroyed, Instance, KeptVolume, Order, PersistentVolumes};
use crate::{Error, Mode};

/// One pass over all that a cluster needs. In a dry one, what does not exist has an empty id.
struct Pass<'a> {
    account: &'a Account,
    order: &'a Order<'a>,
    settings: &'a Aws,
    is_dry: bool,
    created: RefCell<Vec<(String, String)>>,
}

#[async_trait(?Send)]
impl Provider for Account {
    async fn provision(&self, order: &Order<'_>, mode: Mode) -> Result<Built, Error> {
        let is_dry = mode == Mode::DryRun;
        let Site::Aws(settings) = &order.intent.site else { return Ok(Built::default()) };
        let pass = Pass { account: self, order, settings, is_dry, created: RefCell::default() };
        // All that can be refused by looking comes before the first change.
        let pools = pass.pools().await?;
        let network = pass.network(&pools).await?;
        let groups = pass.groups(&network).await?;
        let mut built = pass.instances(&pools, &network, &groups).await?;
        let balancers = pass.balancers(&network, &groups, &built.machines).await?;
        pass.dns(&network, &balancers).await?;
        // Last, since NAT gateways take minutes and the install needs none.
        pass.route_out(&network).await?;
        built.fronts = balancers.iter().rev().map(|it| it.dns_name.clone()).collect();
        built.networks = network.subnets.iter().map(|it| it.range.into()).collect();
        built.created = pass.created.take();
        Ok(built)
    }

    async fn boot_report(&self, machine: &Instance) -> Result<BootReport, Error> {
        self.read_console(machine).await
    }

    async fn diagnostics(&self, machine: &Instance) -> Result<Vec<(&'static str, String)>, Error> {
        self.console_and_state(machine).await
    }

    async fn destroy_machine(&self, node: &str) -> Result<bool, Error> {
        self.terminate_node(node).await
    }

    async fn destroy(
        &self,
        limit: Duration,
        ask_cluster: LocalBoxFuture<'_, Option<PersistentVolumes>>,
    ) -> Result<(Destroyed, Vec<String>), Error> {
        self.delete_all(limit, ask_cluster).await
    }

    async fn is_openshift(&self) -> Result<bool, Error> {
        self.has_openshift_groups().await
    }

    async fn unhealthy_targets(&self) -> Result<Vec<String>, Error> {
        self.unhealthy().await
    }

    async fn disown_kept_volumes(
        &self,
        persistent: Option<PersistentVolumes>,
    ) -> Result<Vec<KeptVolume>, Error> {
        self.untag_kept_volumes(persistent).await
    }

    fn private_masters(&self) -> Option<&dyn PrivateMasters> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl PrivateMasters for Account {
    async fn start_gateway(&self) -> Result<Option<Instance>, Error> {
        self.launch_gateway().await
    }

    async fn destroy_gateway(&self) -> Result<bool, Error> {
        self.terminate_gateway().await
    }

    async fn directory_tag(&self) -> Result<Option<String>, Error> {
        self.read_directory_tag().await
    }

    async fn set_directory_tag(&self, text: &str) -> Result<(), Error> {
        self.write_directory_tag(text).await
    }
}
