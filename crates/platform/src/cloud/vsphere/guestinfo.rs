//! What a machine reads at its first boot. It gets both kinds, since a template does not say which it takes.

use base64::prelude::*;
use ipnet::IpNet;
use serde_json::{Value, json};
use slipway_config::vsphere::StaticHost;

use crate::cloud::FirstBoot;

pub(super) const HOST_KEYS: &str = "guestinfo.slipway.hostkeys";
/// Has the machine's name once it is sized and has all of these.
pub(super) const EQUIPPED: &str = "slipway.machine";

pub(super) fn settings(
    name: &str,
    first_boot: &FirstBoot,
    fixed: Option<&StaticHost>,
    networks: usize,
) -> Vec<(String, String)> {
    let mut metadata = json!({"instance-id": name, "local-hostname": name});
    fixed.iter().for_each(|host| metadata["network"] = netplan(host, networks));
    let documents = [
        ("metadata", &metadata.to_string()),
        ("userdata", &first_boot.cloud_init),
        ("ignition.config.data", &first_boot.ignition),
    ];
    let encoded = documents.into_iter().flat_map(|(key, text)| {
        [
            (format!("guestinfo.{key}"), BASE64_STANDARD.encode(text)),
            (format!("guestinfo.{key}.encoding"), "base64".to_owned()),
        ]
    });
    // An empty value takes away what a template may have.
    let plain = [
        ("guestinfo.hostname", name),
        (HOST_KEYS, ""),
        // vSphere's CSI driver finds a volume's disk by its UUID.
        ("disk.EnableUUID", "TRUE"),
        ("stealclock.enable", "TRUE"),
        (EQUIPPED, name),
    ];
    let arguments = fixed
        .map(|it| ("guestinfo.afterburn.initrd.network-kargs".to_owned(), kernel_arguments(it)));
    encoded
        .chain(plain.map(|(key, value)| (key.to_owned(), value.to_owned())))
        .chain(arguments)
        .collect()
}

fn netplan(host: &StaticHost, networks: usize) -> Value {
    let route = |via: &std::net::IpAddr| json!({"to": if via.is_ipv4() { "0.0.0.0/0" } else { "::/0" }, "via": via});
    let first = json!({
        "match": {"name": if networks > 1 { "ens192" } else { "e*" }},
        "addresses": host.addresses,
        "routes": Value::from_iter(host.gateway.iter().map(route)),
        "nameservers": {"addresses": host.name_servers},
    });
    json!({"version": 2, "ethernets": {"first": first}})
}

/// As dracut reads them.
fn kernel_arguments(host: &StaticHost) -> String {
    let shown =
        |it: std::net::IpAddr| if it.is_ipv6() { format!("[{it}]") } else { it.to_string() };
    let address = |net: &IpNet| {
        let gateway = host
            .gateway
            .filter(|it| it.is_ipv6() == net.addr().is_ipv6())
            .map(shown)
            .unwrap_or_default();
        let mask = if net.addr().is_ipv6() {
            net.prefix_len().to_string()
        } else {
            net.netmask().to_string()
        };
        format!("ip={}::{gateway}:{mask}:::none", shown(net.addr()))
    };
    let name_servers = host.name_servers.iter().map(|it| format!("nameserver={}", shown(*it)));
    host.addresses.iter().map(address).chain(name_servers).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateway_goes_with_the_address_of_its_family() {
        let host = StaticHost {
            is_master: true,
            zone: None,
            addresses: ["192.0.2.10/24", "2001:db8::a/64"].map(|it| it.parse().unwrap()).into(),
            gateway: "192.0.2.1".parse().ok(),
            name_servers: vec![[192, 0, 2, 2].into()],
        };
        let expected = "ip=192.0.2.10::192.0.2.1:255.255.255.0:::none ip=[2001:db8::a]:::64:::none nameserver=192.0.2.2";
        assert_eq!(kernel_arguments(&host), expected);
    }
}
