//! The kinds of EC2 resource that a cluster can own.

use slipway_net::xml::Element;

pub(super) struct Kind {
    /// As in a tag specification.
    pub(super) name: &'static str,
    pub(super) describe: &'static str,
    pub(super) listed_at: &'static str,
    pub(super) id: &'static str,
    pub(super) create: &'static str,
    /// With the parameter that takes the id.
    pub(super) delete: (&'static str, &'static str),
}

macro_rules! kinds {
    ($($constant:ident = $name:literal $describe:literal $at:literal $id:literal $create:literal $delete:literal $parameter:literal;)*) => {
        $(pub(super) const $constant: Kind = Kind {
            name: $name, describe: $describe, listed_at: $at, id: $id, create: $create, delete: ($delete, $parameter),
        };)*
        /// Each before those that it depends on.
        pub(super) const ALL: &[Kind] = &[$($constant),*];
    };
}

kinds! {
    INSTANCE = "instance" "DescribeInstances" "reservationSet/item/instancesSet/item" "instanceId" "RunInstances" "TerminateInstances" "InstanceId.1";
    NAT = "natgateway" "DescribeNatGateways" "natGatewaySet/item" "natGatewayId" "CreateNatGateway" "DeleteNatGateway" "NatGatewayId";
    VOLUME = "volume" "DescribeVolumes" "volumeSet/item" "volumeId" "" "DeleteVolume" "VolumeId";
    INTERFACE = "network-interface" "DescribeNetworkInterfaces" "networkInterfaceSet/item" "networkInterfaceId" "" "DeleteNetworkInterface" "NetworkInterfaceId";
    ADDRESS = "elastic-ip" "DescribeAddresses" "addressesSet/item" "allocationId" "AllocateAddress" "ReleaseAddress" "AllocationId";
    GROUP = "security-group" "DescribeSecurityGroups" "securityGroupInfo/item" "groupId" "CreateSecurityGroup" "DeleteSecurityGroup" "GroupId";
    SUBNET = "subnet" "DescribeSubnets" "subnetSet/item" "subnetId" "CreateSubnet" "DeleteSubnet" "SubnetId";
    ROUTES = "route-table" "DescribeRouteTables" "routeTableSet/item" "routeTableId" "CreateRouteTable" "DeleteRouteTable" "RouteTableId";
    GATEWAY = "internet-gateway" "DescribeInternetGateways" "internetGatewaySet/item" "internetGatewayId" "CreateInternetGateway" "DeleteInternetGateway" "InternetGatewayId";
    VPC = "vpc" "DescribeVpcs" "vpcSet/item" "vpcId" "CreateVpc" "DeleteVpc" "VpcId";
}

pub(super) fn tag<'a>(resource: &'a Element, key: &str) -> &'a str {
    resource
        .all("tagSet/item")
        .into_iter()
        .find(|it| it.get("key") == key)
        .map_or("", |it| it.get("value"))
}

/// A volume has its state in the element `status`.
pub(super) fn state(resource: &Element) -> &str {
    [resource.get("instanceState/name"), resource.get("state"), resource.get("status")]
        .into_iter()
        .find(|it| !it.is_empty())
        .unwrap_or_default()
}

/// It will be gone without our doing more.
pub(super) fn is_leaving(resource: &Element) -> bool {
    ["shutting-down", "deleting"].contains(&state(resource))
}

impl Kind {
    /// The new resource in the answer to its creation.
    pub(super) fn made(&self, answer: &Element) -> Option<Element> {
        match answer.get(self.id) {
            "" => answer.children.iter().find_map(|it| self.made(it)),
            _ => Some(answer.clone()),
        }
    }
}
