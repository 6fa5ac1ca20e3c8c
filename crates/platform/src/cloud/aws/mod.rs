//! AWS. Each step looks before it creates, so any run can be cut short and done again.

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

use slipway_config::Site;
use slipway_config::aws::Aws;

pub(super) use self::account::Account;
pub(super) use self::instances::Launch;
use super::{Built, Order};
use crate::Error;

/// One pass over all that a cluster needs. In a dry one, what does not exist has an empty id.
struct Pass<'a> {
    account: &'a Account,
    order: &'a Order<'a>,
    settings: &'a Aws,
    is_dry: bool,
    created: RefCell<Vec<(String, String)>>,
}

impl Account {
    pub(super) async fn converge(&self, order: &Order<'_>, is_dry: bool) -> Result<Built, Error> {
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
}
