//! An AWS account, against moto. A front supplies what moto lacks: quotas, simulation, throttling.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use slipway_testbed::{Message, Moto, Web};

use crate::support::World;

pub(crate) const REGION: &str = "us-west-2";

pub(crate) struct Account {
    pub(crate) moto: Moto,
    pub(crate) world: World,
}

/// The text of the first element of this name.
pub(crate) fn field(xml: &str, name: &str) -> String {
    xml.split_once(&format!("<{name}>"))
        .and_then(|(_, rest)| rest.split('<').next())
        .unwrap()
        .to_owned()
}

impl Account {
    pub(crate) fn new() -> Self {
        Moto::install().unwrap();
        let mut world = World::on(json!({"aws": {"region": REGION}}));
        world.user.set("AWS_ENDPOINT_URL", format!("http://{}", Moto::ADDRESS));
        world.user.write(
            ".aws/credentials",
            "[default]\naws_access_key_id=AKIATEST\naws_secret_access_key=aws-secret-key-77\n",
        );
        Self { moto: Moto::start().unwrap(), world }
    }

    pub(crate) fn ec2(&self, action: &str) -> String {
        self.moto.call("ec2", REGION, "/", &format!("Version=2016-11-15&Action={action}")).unwrap()
    }

    /// `answer` may take a request over.
    pub(crate) fn front(
        &mut self,
        answer: impl Fn(&Message) -> Option<Message> + Send + Sync + 'static,
    ) -> Web {
        let front = Web::start("127.0.0.1:0", None, move |it| {
            answer(it).unwrap_or_else(|| it.forward(Moto::ADDRESS))
        })
        .unwrap();
        self.world.user.set("AWS_ENDPOINT_URL", format!("http://{}", front.address));
        front
    }

    fn zone(&self, name: &str) -> String {
        let request = format!(
            "<CreateHostedZoneRequest><Name>{name}</Name><CallerReference>{name}</CallerReference></CreateHostedZoneRequest>"
        );
        field(
            &self.moto.call("route53", "us-east-1", "/2013-04-01/hostedzone", &request).unwrap(),
            "Id",
        )
    }

    fn record(&self, zone: &str, name: &str) {
        let set = format!(
            "<Name>{name}</Name><Type>A</Type><TTL>60</TTL><ResourceRecords><ResourceRecord><Value>192.0.2.9</Value></ResourceRecord></ResourceRecords>"
        );
        let change = format!(
            "<Changes><Change><Action>CREATE</Action><ResourceRecordSet>{set}</ResourceRecordSet></Change></Changes>"
        );
        let request = format!(
            "<ChangeResourceRecordSetsRequest><ChangeBatch>{change}</ChangeBatch></ChangeResourceRecordSetsRequest>"
        );
        self.moto
            .call("route53", "us-east-1", &format!("/2013-04-01{zone}/rrset"), &request)
            .unwrap();
    }
}

/// Every quota has this value, and the simulation denies these actions. It gives them on a second page.
fn limits(request: &Message, quota: u32, denied: &'static [&'static str]) -> Option<Message> {
    if request.header("x-amz-target").is_some() {
        return Some(Message::response(200, json!({"Quota": {"Value": quota}}).to_string()));
    }
    let result = |action: &str, decision: &str| {
        format!(
            "<member><EvalActionName>{action}</EvalActionName><EvalDecision>{decision}</EvalDecision></member>"
        )
    };
    let (results, marker) = match request.text() {
        form if !form.contains("SimulatePrincipalPolicy") => return None,
        form if form.contains("Marker=more") => {
            (denied.iter().map(|it| result(it, "implicitDeny")).collect(), "")
        }
        _ => (result("ec2:CreateTags", "allowed"), "<Marker>more</Marker>"),
    };
    let page = format!(
        "<R><SimulatePrincipalPolicyResult><EvaluationResults>{results}</EvaluationResults>{marker}</SimulatePrincipalPolicyResult></R>"
    );
    Some(Message::response(200, page))
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_sound_account_passes_through_throttling_and_nothing_is_written() {
    let mut account = Account::new();
    account.zone("corp.test");
    account.world.config["compute"][0]["platform"] =
        json!({"aws": {"type": "m6i.large", "zones": ["us-west-2a"]}});
    let count = AtomicUsize::new(0);
    let front = account.front(move |request| match count.fetch_add(1, Ordering::Relaxed) {
        0 | 3 => Some(Message::response(
            400,
            "<Response><Errors><Error><Code>Throttling</Code></Error></Errors></Response>",
        )),
        _ => limits(request, 100, &[]),
    });
    let ran = account.world.preflight("--strict").exits(0);
    assert_eq!(
        ran.ids("pass"),
        [
            "release.usable",
            "cloud.credentials-accepted",
            "dns.zone-ready",
            "cloud.permissions-granted"
        ]
    );
    for request in front.seen("POST") {
        let action = request
            .header("x-amz-target")
            .map_or(request.text(), |target| target.replace('.', "="));
        assert!(
            ["=Describe", "=Get", "=Simulate"].iter().any(|verb| action.contains(verb)),
            "{action}"
        );
    }
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn all_that_is_wrong_is_reported_together() {
    let mut account = Account::new();
    let _front = account.front(|request| limits(request, 1, &["ec2:RunInstances"]));
    let arm_image = field(
        &account.ec2("DescribeImages&Filter.1.Name=architecture&Filter.1.Value.1=arm64"),
        "imageId",
    );
    account.world.config["controlPlane"]["platform"] =
        json!({"aws": {"type": "m6g.large", "amiID": arm_image}});
    account.world.config["compute"][0]["platform"] = json!({"aws": {"type": "m99.huge", "amiID": "ami-0123456789abcdef0", "zones": ["us-west-2z"]}});
    let ran = account.world.preflight("").exits(9);
    let failures: Vec<_> = ran
        .findings("fail")
        .iter()
        .map(|it| format!("{} {}", it["id"].as_str().unwrap(), it["field"].as_str().unwrap_or("-")))
        .collect();
    let expected = [
        "cloud.instance-arch-mismatch controlPlane.platform.aws.type",
        "node.undersized controlPlane.platform.aws.type",
        "cloud.instance-arch-mismatch controlPlane.platform.aws.amiID",
        "cloud.resource-missing compute[0].platform.aws.type",
        "cloud.resource-missing compute[0].platform.aws.amiID",
        "cloud.resource-missing compute[0].platform.aws.zones[0]",
        "cloud.quota-exceeded -",
        "cloud.quota-exceeded -",
        "dns.zone-missing baseDomain",
        "cloud.permission-denied -",
    ];
    assert_eq!(failures, expected, "{ran:#?}");
    // With a mode set, the installer trusts the user over a simulation.
    account.world.config["credentialsMode"] = json!("Passthrough");
    account.world.preflight("").one("warn", "cloud.permission-denied", "ec2:RunInstances");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn addresses_outside_the_quota_and_an_organisations_denial_stop_nothing() {
    let mut account = Account::new();
    account.zone("corp.test");
    account.world.config["credentialsMode"] = json!("Passthrough");
    let _front = account.front(|request| {
        let addresses = "<item><serviceManaged>alb</serviceManaged></item>\
                         <item><publicIpv4Pool>ipv4pool-ec2-1</publicIpv4Pool></item>";
        let denial = "<EvalActionName>ec2:RunInstances</EvalActionName><EvalDecision>explicitDeny</EvalDecision>\
            <OrganizationsDecisionDetail><AllowedByOrganizations>false</AllowedByOrganizations></OrganizationsDecisionDetail>";
        let body = match request.text() {
            form if form.contains("DescribeAddresses") => {
                format!("<addressesSet>{}</addressesSet>", addresses.repeat(100))
            }
            form if form.contains("SimulatePrincipalPolicy") => format!(
                "<SimulatePrincipalPolicyResult><EvaluationResults><member>{denial}</member></EvaluationResults></SimulatePrincipalPolicyResult>"
            ),
            _ => return limits(request, 100, &[]),
        };
        Some(Message::response(200, format!("<R>{body}</R>")))
    });
    let warned = account.world.preflight("").exits(0).ids("warn");
    assert_eq!(warned, ["cloud.permission-denied", "release.unsigned"]);
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn only_records_below_the_clusters_domain_are_stale() {
    let mut account = Account::new();
    let _front = account.front(|request| limits(request, 100, &[]));
    let zone = account.zone("corp.test");
    for name in ["demo.corp.test", "api.demo-2.corp.test", "api.mydemo.corp.test", "zzz.corp.test"]
    {
        account.record(&zone, name);
    }
    account.world.preflight("").exits(0);
    account.record(&zone, "api.demo.corp.test");
    account.world.preflight("").exits(9).one(
        "fail",
        "dns.record-exists",
        ": api.demo.corp.test (A)",
    );
    account.world.config["publish"] = json!("Internal");
    assert!(!account.world.preflight("").shows("dns.record-exists"));
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn given_subnets_must_exist_pair_up_and_lie_in_the_machine_network() {
    let mut account = Account::new();
    let _front = account.front(|request| limits(request, 100, &[]));
    account.zone("corp.test");
    let vpc = field(&account.ec2("CreateVpc&CidrBlock=10.0.0.0/16"), "vpcId");
    let [private, public, second, lonely] = [(1, 'a'), (2, 'a'), (3, 'a'), (4, 'b')].map(|(range, zone)| {
        field(&account.ec2(&format!("CreateSubnet&VpcId={vpc}&CidrBlock=10.0.{range}.0/24&AvailabilityZone={REGION}{zone}")), "subnetId")
    });
    let gateway = field(&account.ec2("CreateInternetGateway"), "internetGatewayId");
    let table = field(&account.ec2(&format!("CreateRouteTable&VpcId={vpc}")), "routeTableId");
    account.ec2(&format!(
        "CreateRoute&RouteTableId={table}&DestinationCidrBlock=0.0.0.0/0&GatewayId={gateway}"
    ));
    account.ec2(&format!("AssociateRouteTable&RouteTableId={table}&SubnetId={public}"));

    let layout = "cloud.subnet-layout-invalid";
    for (subnets, id, words) in [
        (
            vec![&*private, "subnet-0123456789abcdef0"],
            "cloud.resource-missing",
            "no subnet subnet-0123456789abcdef0",
        ),
        (vec![&private, &public, &second], layout, "same kind and zone"),
        (vec![&private, &public, &lonely], layout, "no public subnet beside it in us-west-2b"),
        (vec![&public], layout, "no private subnet"),
    ] {
        account.world.config["platform"]["aws"]["subnets"] = json!(subnets);
        account.world.preflight("").exits(9).one("fail", id, words);
    }
    account.world.config["platform"]["aws"]["subnets"] = json!([private, public]);
    account.world.preflight("").exits(0).one("pass", "cloud.subnets-fit", "");
    account.world.config["platform"]["aws"]["hostedZone"] = json!("ZNONE");
    account.world.config["networking"] = json!({"machineNetwork": [{"cidr": "10.0.1.0/24"}]});
    let ran = account.world.preflight("").exits(9);
    ran.one("fail", layout, "is 10.0.2.0/24, outside the machine network");
    ran.one("fail", "dns.zone-missing", "ZNONE does not exist");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn signatures_are_real_and_only_a_refused_key_fails() {
    let mut account = Account::new();
    let iam = |action: &str| {
        account
            .moto
            .call(
                "iam",
                "us-east-1",
                "/",
                &format!("Version=2010-05-08&UserName=me&Action={action}"),
            )
            .unwrap()
    };
    iam("CreateUser");
    iam(
        r#"PutUserPolicy&PolicyName=p&PolicyDocument={"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":["sts:*","ec2:*"],"Resource":"*"}]}"#,
    );
    let key = iam("CreateAccessKey");
    // moto refuses everyone's signature on Route 53, botocore's too.
    account.world.config["publish"] = json!("Internal");
    account.moto.demand_signatures();
    account.world.config["compute"][0]["platform"] = json!({"aws": {"type": "m6i.large"}});
    let user = &mut account.world.user;
    user.set("AWS_ACCESS_KEY_ID", field(&key, "AccessKeyId"))
        .set("AWS_SECRET_ACCESS_KEY", field(&key, "SecretAccessKey"));
    let ran = account.world.preflight("").exits(0);
    ran.one("pass", "cloud.credentials-accepted", "user/me");
    assert!(ran.ids("unknown").contains(&"cloud.permission-denied".to_owned()), "{ran:#?}");

    account.world.user.set("AWS_SECRET_ACCESS_KEY", "aws-secret-key-77");
    account.world.preflight("").exits(9).one(
        "fail",
        "cloud.bad-credentials",
        "SignatureDoesNotMatch",
    );
    account.world.user.set("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
    account.world.preflight("").exits(0).one("unknown", "platform.api-unreachable", "");
    account.world.user.set("AWS_ACCESS_KEY_ID", "").set("AWS_SHARED_CREDENTIALS_FILE", "/nowhere");
    account.world.preflight("").exits(0).one(
        "unknown",
        "cloud.bad-credentials",
        "no AWS credentials",
    );
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_ca_bundle_or_a_profile_that_cannot_be_read_is_named() {
    let mut account = Account::new();
    let world = &mut account.world;
    let certificate = &world.registry.certificate;
    let front =
        Web::start("0.0.0.0:8443", Some(certificate), |it| it.forward(Moto::ADDRESS)).unwrap();
    world.user.set("AWS_ENDPOINT_URL", format!("https://r.test:{}", front.address.port()));
    let bundle = world.user.path("ca.pem");
    world.user.set("AWS_CA_BUNDLE", bundle.display().to_string());
    world.preflight("").one("unknown", "platform.api-unreachable", "ca.pem does not exist");
    let comment = &b"# Autorit\xe9 de certification\n"[..];
    world.user.write("ca.pem", comment);
    world.preflight("").one("unknown", "platform.api-unreachable", "holds no certificate");
    world.user.write("ca.pem", [comment, certificate.pem.as_bytes()].concat());
    world.preflight("").one("pass", "cloud.credentials-accepted", "");

    let profile =
        "[default]\naws_access_key_id=AKIATEST\naws_secret_access_key=aws-secret-key-77\n";
    world.user.write(".aws/credentials", format!("\u{feff}{profile}"));
    world.preflight("").one("unknown", "cloud.bad-credentials", "byte-order mark");
}
