//! Security groups. A machine has one of the cluster's, as the cloud's controller asks.

use slipway_aws::Form;
use slipway_aws::Service::Ec2;
use slipway_net::xml::Element;
use slipway_plan::{Role, ports};

use super::account::named;
use super::kinds::{GROUP, tag};
use super::network::Network;
use super::{Account, Pass};
use crate::Error;

pub(super) const SSH: u16 = 22;
/// It is on the masters' group, which lasts as long as the cluster does.
const DIRECTORY_TAG: &str = "slipway/directory";
const NODE_PORTS: (u16, u16) = (30000, 32767);

pub(super) struct Groups {
    master: String,
    worker: String,
    pub(super) bootstrap: String,
    pub(super) api: String,
}

/// A protocol, its first and last port, and the group or range that may use them.
pub(super) type Rule<'a> = (&'a str, (u16, u16), &'a str);

impl Groups {
    pub(super) fn of(&self, role: Role) -> &str {
        if role == Role::Master { &self.master } else { &self.worker }
    }

    fn rules(&self, role: Role, has_own_cni: bool) -> Vec<Rule<'_>> {
        let one = |port| (port, port);
        let mut rules = vec![("tcp", one(SSH), self.bootstrap.as_str())];
        for node in [&self.master, &self.worker] {
            // What the user's CNI needs is not known.
            if has_own_cni {
                rules.push(("-1", (0, 0), node));
                continue;
            }
            let shared = [
                ("tcp", one(ports::KUBELET)),
                ("udp", one(ports::VXLAN)),
                ("tcp", NODE_PORTS),
                ("udp", NODE_PORTS),
            ];
            let api = (role == Role::Master).then_some(("tcp", one(ports::API)));
            rules.extend(
                shared
                    .into_iter()
                    .chain(api)
                    .map(|(protocol, ports)| (protocol, ports, node.as_str())),
            );
        }
        if role == Role::Master {
            rules.push(("tcp", (ports::ETCD_CLIENT, ports::ETCD_PEER), &self.master));
            rules.push(("tcp", one(ports::API), &self.api));
        }
        rules
    }
}

/// Those that a group has, of sources that are groups or IPv4 ranges.
pub(super) fn rules_of(group: &Element) -> Vec<Rule<'_>> {
    let of_entry = |it| {
        let port = |name| Element::get(it, name).parse().unwrap_or(0);
        let (protocol, ports) = (it.get("ipProtocol"), (port("fromPort"), port("toPort")));
        let sources = [it.texts("groups/item/groupId"), it.texts("ipRanges/item/cidrIp")].concat();
        sources.into_iter().map(move |source| (protocol, ports, source))
    };
    group.all("ipPermissions/item").into_iter().flat_map(of_entry).collect()
}

pub(super) fn permissions(group: &Element, rules: &[Rule<'_>]) -> Form {
    let add = |form: Form, ((protocol, (first, last), source), number): (&Rule<'_>, usize)| {
        let (key, has_ports) =
            (|part: &str| format!("IpPermissions.{number}.{part}"), *protocol != "-1");
        let kind = if source.contains('/') { "IpRanges.1.CidrIp" } else { "Groups.1.GroupId" };
        let form = form.with(key("IpProtocol"), protocol).with(key(kind), source);
        form.maybe(&key("FromPort"), has_ports.then_some(first))
            .maybe(&key("ToPort"), has_ports.then_some(last))
    };
    rules.iter().zip(1..).fold(Form::of(&[("GroupId", group.get(GROUP.id))]), add)
}

impl Account {
    async fn masters_group(&self) -> Result<Option<Element>, Error> {
        Ok(named(&self.owned(&GROUP).await?, &self.name("master")).cloned())
    }

    pub(super) async fn read_directory_tag(&self) -> Result<Option<String>, Error> {
        let text = self.masters_group().await?.map(|it| tag(&it, DIRECTORY_TAG).to_owned());
        Ok(text.filter(|it| !it.is_empty()))
    }

    pub(super) async fn write_directory_tag(&self, text: &str) -> Result<(), Error> {
        if let Some(group) = self.masters_group().await?.filter(|it| tag(it, DIRECTORY_TAG) != text)
        {
            let form = Form::of(&[("ResourceId.1", group.get(GROUP.id))])
                .tags("Tag", &[(DIRECTORY_TAG.to_owned(), text.to_owned())]);
            self.call(Ec2, "CreateTags", &form).await?;
        }
        Ok(())
    }

    /// Rules that somebody else has added stay.
    pub(super) async fn admit(
        &self,
        group: &Element,
        mut rules: Vec<Rule<'_>>,
    ) -> Result<(), Error> {
        rules.retain(|it| !rules_of(group).contains(it));
        if !rules.is_empty() {
            self.call(Ec2, "AuthorizeSecurityGroupIngress", &permissions(group, &rules)).await?;
        }
        Ok(())
    }
}

impl Pass<'_> {
    pub(super) async fn groups(&self, network: &Network) -> Result<Groups, Error> {
        let (listed, mut made) = (self.account.owned(&GROUP).await?, Vec::new());
        for part in ["master", "worker", "bootstrap", "api"] {
            // AWS refuses a name that starts with `sg-`, as the cluster's may.
            let name = format!("{part}-{}", self.account.infra_id);
            let form = Form::of(&[
                ("GroupName", &name),
                ("GroupDescription", "Created by slipway"),
                ("VpcId", &network.vpc),
            ]);
            made.push(self.ensure(&GROUP, &listed, (part, ""), &[], form).await?);
        }
        let [master, worker, bootstrap, api] =
            [0, 1, 2, 3].map(|at| made[at].get(GROUP.id).to_owned());
        let groups = Groups { master, worker, bootstrap, api };
        if !self.is_dry {
            self.account
                .admit(&made[0], groups.rules(Role::Master, self.order.has_own_cni))
                .await?;
            self.account
                .admit(&made[1], groups.rules(Role::Worker, self.order.has_own_cni))
                .await?;
            // An internal load balancer has no address that the internet could use.
            self.account
                .admit(&made[3], vec![("tcp", (ports::API, ports::API), "0.0.0.0/0")])
                .await?;
        }
        Ok(groups)
    }
}
