//! The API's network load balancers. Creating one twice with the same settings makes one.

use slipway_aws::Form;
use slipway_aws::Service::Balancers;
use slipway_net::xml::Element;
use slipway_plan::{Role, ports};

use super::groups::Groups;
use super::network::Network;
use super::{Account, Pass};
use crate::Error;
use crate::cloud::Instance;

/// By which a cluster whose directory is lost finds its records.
pub(super) const DOMAIN_TAG: &str = "slipway/domain";
pub(super) const ROLE_TAG: &str = "slipway/zone-role";
pub(super) const SIDES: [&str; 2] = ["int", "ext"];
const CROSS_ZONE: &str = "load_balancing.cross_zone.enabled";

pub(super) struct Balancer {
    pub(super) dns_name: String,
    pub(super) zone_id: String,
}

fn targets(group: &str, addresses: &[&str]) -> Form {
    let add = |form: Form, (address, number): (&&str, usize)| {
        form.with(format!("Targets.member.{number}.Id"), address)
    };
    addresses.iter().zip(1..).fold(Form::of(&[("TargetGroupArn", group)]), add)
}

impl Account {
    /// A name may not start with `internal-`.
    pub(super) fn balancer_name(&self, side: &str) -> String {
        let name = self.name(side);
        name.strip_prefix("internal-").map_or(name.clone(), |rest| format!("i-{rest}"))
    }

    /// `what` is `LoadBalancer` or `TargetGroup`.
    async fn by_name(&self, what: &str, name: &str) -> Result<Option<Element>, Error> {
        let (action, path) =
            (format!("Describe{what}s"), format!("Describe{what}sResult/{what}s/member"));
        match self
            .read(Balancers, &action, &Form::default().list("Names.member", [name]), &path)
            .await
        {
            Err(error) if error.is_not_found() => Ok(None),
            found => Ok(found?.pop()),
        }
    }

    async fn members(&self, action: &str, form: Form, list: &str) -> Result<Vec<Element>, Error> {
        let answer = self.call(Balancers, action, &form).await?;
        Ok(answer.all(&format!("{action}Result/{list}/member")).into_iter().cloned().collect())
    }

    async fn health_in(&self, group: &str) -> Result<Vec<Element>, Error> {
        let mut health = self
            .members("DescribeTargetHealth", targets(group, &[]), "TargetHealthDescriptions")
            .await?;
        health.retain(|it| it.get("TargetHealth/State") != "draining");
        Ok(health)
    }

    /// For each target, whether it is healthy, and a line that says so.
    pub(super) async fn target_health(&self) -> Result<Vec<(bool, String)>, Error> {
        let mut lines = Vec::new();
        for name in SIDES.map(|it| self.balancer_name(it)) {
            let Some(group) = self.by_name("TargetGroup", &name).await? else { continue };
            for target in self.health_in(group.get("TargetGroupArn")).await? {
                let [id, state, why] =
                    ["Target/Id", "TargetHealth/State", "TargetHealth/Description"]
                        .map(|it| target.get(it));
                lines.push((
                    state == "healthy",
                    format!("{name}: {id} is {state} {why}").trim_end().to_owned(),
                ));
            }
        }
        Ok(lines)
    }

    pub(super) async fn unhealthy(&self) -> Result<Vec<String>, Error> {
        Ok(self.target_health().await?.into_iter().filter(|it| !it.0).map(|it| it.1).collect())
    }
}

impl Pass<'_> {
    /// Each balancer's name, its subnets' role, and whether it is public.
    pub(super) fn sides(&self) -> impl Iterator<Item = (&'static str, &'static str, bool)> {
        let all = [
            (SIDES[0], "ControlPlaneInternalLB", false),
            (SIDES[1], "ControlPlaneExternalLB", true),
        ];
        all.into_iter().filter(|it| !it.2 || self.order.intent.is_public)
    }

    /// The internal one, and for a public cluster the external one.
    pub(super) async fn balancers(
        &self,
        network: &Network,
        groups: &Groups,
        machines: &[Instance],
    ) -> Result<Vec<Balancer>, Error> {
        let masters = machines.iter().filter(|it| it.role == Role::Master);
        let masters: Vec<_> = masters.filter_map(|it| Some(it.address?.to_string())).collect();
        let mut balancers = Vec::new();
        for (side, role, is_public) in self.sides() {
            let name = self.account.balancer_name(side);
            let subnets: Vec<_> =
                network.serving(role, is_public)?.iter().map(|it| it.id.as_str()).collect();
            let scheme = if is_public { "internet-facing" } else { "internal" };
            let form = Form::of(&[("Type", "network"), ("Scheme", scheme)])
                .list("Subnets.member", &subnets);
            let balancer = self
                .ensure_named(
                    "LoadBalancer",
                    &name,
                    &format!("{scheme} network load balancer"),
                    form.list("SecurityGroups.member", [&groups.api]),
                )
                .await?;
            let group = self
                .ensure_named("TargetGroup", &name, "target group", health_check(&network.vpc))
                .await?;
            if !self.is_dry {
                self.connect(&balancer, group.get("TargetGroupArn"), &subnets).await?;
                self.register(group.get("TargetGroupArn"), &masters).await?;
            }
            balancers.push(Balancer {
                dns_name: balancer.get("DNSName").into(),
                zone_id: balancer.get("CanonicalHostedZoneId").into(),
            });
        }
        Ok(balancers)
    }

    async fn ensure_named(
        &self,
        what: &str,
        name: &str,
        noun: &str,
        form: Form,
    ) -> Result<Element, Error> {
        let key = format!("{what} {name}");
        if let Some(found) = self.account.by_name(what, name).await? {
            return self.account.journal.settle(&key).map(|()| found);
        }
        if !self.announce(name, noun.to_owned()) {
            return Ok(Element::default());
        }
        self.account.events.info(format!("Creating the {noun} {name}"));
        self.account.journal.ask(&key)?;
        let domain = self.order.intent.cluster_domain();
        let of_dns = [(DOMAIN_TAG, &*domain)]
            .into_iter()
            .chain(self.settings.zone_role.as_deref().map(|it| (ROLE_TAG, it)));
        let tags = self
            .account
            .tags(name, &of_dns.filter(|_| !self.settings.user_provides_dns).collect::<Vec<_>>());
        let form = form.with("Name", name).tags("Tags.member", &tags);
        Ok(self
            .account
            .members(&format!("Create{what}"), form, &format!("{what}s"))
            .await?
            .pop()
            .unwrap_or_default())
    }

    async fn connect(
        &self,
        balancer: &Element,
        group: &str,
        subnets: &[&str],
    ) -> Result<(), Error> {
        let own = || Form::of(&[("LoadBalancerArn", balancer.get("LoadBalancerArn"))]);
        let has = balancer.texts("AvailabilityZones/member/SubnetId");
        if subnets.iter().any(|it| !has.contains(it)) {
            self.adjust(Balancers, "SetSubnets", own().list("Subnets.member", subnets)).await?;
        }
        let attributes =
            self.account.members("DescribeLoadBalancerAttributes", own(), "Attributes").await?;
        if !attributes.iter().any(|it| (it.get("Key"), it.get("Value")) == (CROSS_ZONE, "true")) {
            let form = own().tags("Attributes.member", &[(CROSS_ZONE.into(), "true".into())]);
            self.adjust(Balancers, "ModifyLoadBalancerAttributes", form).await?;
        }
        if self.account.members("DescribeListeners", own(), "Listeners").await?.is_empty() {
            let form = own().with("Protocol", "TCP").with("Port", ports::API);
            let form = form
                .with("DefaultActions.member.1.Type", "forward")
                .with("DefaultActions.member.1.TargetGroupArn", group);
            let tags = self.account.tags(balancer.get("LoadBalancerName"), &[]);
            self.adjust(Balancers, "CreateListener", form.tags("Tags.member", &tags)).await?;
        }
        Ok(())
    }

    async fn register(&self, group: &str, masters: &[String]) -> Result<(), Error> {
        let health = self.account.health_in(group).await?;
        let (has, wanted): (Vec<_>, Vec<_>) = (
            health.iter().map(|it| it.get("Target/Id")).collect(),
            masters.iter().map(String::as_str).collect(),
        );
        for (action, all, but) in
            [("RegisterTargets", &wanted, &has), ("DeregisterTargets", &has, &wanted)]
        {
            let addresses: Vec<_> = all.iter().copied().filter(|it| !but.contains(it)).collect();
            if !addresses.is_empty() {
                self.adjust(Balancers, action, targets(group, &addresses)).await?;
            }
        }
        Ok(())
    }
}

/// The API server admits nobody anonymously, so a working one answers 401. The agent stops one that
/// has lost its etcd. Targets are addresses, since an instance cannot reach itself through a balancer.
fn health_check(vpc: &str) -> Form {
    Form::of(&[
        ("VpcId", vpc),
        ("Protocol", "TCP"),
        ("TargetType", "ip"),
        ("HealthCheckProtocol", "HTTPS"),
        ("HealthCheckPath", "/readyz"),
        ("Matcher.HttpCode", "200,401"),
        ("HealthCheckIntervalSeconds", "10"),
        ("HealthCheckTimeoutSeconds", "5"),
        ("HealthyThresholdCount", "2"),
        ("UnhealthyThresholdCount", "2"),
    ])
    .with("Port", ports::API)
}
