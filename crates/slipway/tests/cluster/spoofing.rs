//! A pod cannot pass for another pod.

use std::fs::{self, File};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsFd;
use std::process::Command;
use std::time::Duration;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use slipway_testbed::Run;

use crate::support::{Cluster, PATIENCE, text};

const PORT: u16 = 9999;

fn socket_beside(pid: i32, address: Ipv4Addr, port: u16) -> UdpSocket {
    let network = File::open(format!("/proc/{pid}/ns/net")).unwrap();
    let bind = move || {
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        UdpSocket::bind((address, port)).unwrap()
    };
    std::thread::spawn(bind).join().unwrap()
}

/// A UDP packet from `source` to `target`, wrapped as the tunnel to the target's node wraps it.
fn tunnel_packet(source: Ipv4Addr, target: Ipv4Addr, subnet: Ipv4Addr, message: &str) -> Vec<u8> {
    let udp_length = 8 + u8::try_from(message.len()).unwrap();
    let start = [0x45, 0, 0, 20 + udp_length, 0, 0, 0, 0, 64, 17, 0, 0];
    let mut ip = [&start[..], &source.octets(), &target.octets()].concat();
    let sum: u32 = ip.chunks(2).map(|pair| u32::from(pair[0]) << 8 | u32::from(pair[1])).sum();
    ip[10..12].copy_from_slice(&(!((sum & 0xffff) + (sum >> 16))).to_be_bytes()[2..]);
    let vxlan = [8, 0, 0, 0, 0, 0, 1, 0];
    let ethernet = [&[2, 0x5e][..], &subnet.octets(), &[2, 0, 0, 0, 0, 1, 8, 0]].concat();
    let udp = [PORT.to_be_bytes(), PORT.to_be_bytes(), [0, udp_length], [0, 0]].concat();
    [&vxlan[..], &ethernet, &ip, &udp, message.as_bytes()].concat()
}

impl Cluster {
    /// For the pods of `assert_pods_talk`, with `a` on worker-0 and `b` on worker-1.
    pub(crate) fn assert_a_pod_cannot_pass_for_another(&self) {
        let [a, b] = ["a", "b"].map(|pod| {
            let is_its = |pid: &i32| {
                let read =
                    |file| text(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default());
                read("cmdline").starts_with("httpd")
                    && read("environ").contains(&format!("HOSTNAME={pod}\0"))
            };
            self.processes().into_iter().find(is_its).unwrap()
        });
        let address = |value: &serde_json::Value| -> Ipv4Addr {
            value.as_str().unwrap().split('/').next().unwrap().parse().unwrap()
        };
        let nodes = self.json("status")["nodes"].clone();
        let target = address(&self.json("kubectl get pod b")["status"]["podIP"]);
        let tunnel = (address(&nodes[2]["address"]), 4789);
        // This address is of a pod on the master.
        let victim = Ipv4Addr::from_bits(address(&nodes[0]["podSubnet"]).to_bits() + 200);
        let packet =
            |message| tunnel_packet(victim, target, address(&nodes[2]["podSubnet"]), message);
        let any = Ipv4Addr::UNSPECIFIED;
        let receiver = socket_beside(b, any, PORT);
        receiver.set_read_timeout(Some(Duration::from_secs(30))).unwrap();

        socket_beside(a, any, 0).send_to(&packet("through the tunnel"), tunnel).unwrap();
        // A raw socket, which pods may open, can use any source address just so.
        let mut claim = Command::new("nsenter");
        claim.args(["--net", "--target", &a.to_string(), "ip", "address", "add"]);
        claim.args([&victim.to_string(), "dev", "lo"]).run(PATIENCE).unwrap();
        socket_beside(a, victim, 0).send_to(b"with another's address", (target, PORT)).unwrap();

        // The node itself is trusted, so its packet shows that the others were well formed.
        let node = socket_beside(self.process("worker-0", "kubelet").unwrap(), any, 0);
        node.send_to(&packet("from the node"), tunnel).unwrap();
        let mut received = [0; 64];
        let length = receiver.recv(&mut received).unwrap();
        assert_eq!(text(&received[..length]), "from the node");
        receiver.set_read_timeout(Some(Duration::from_millis(500))).unwrap();
        assert!(receiver.recv(&mut received).is_err(), "{}", text(&received));
    }
}
