//! Trying the way from this node to others.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::future::join_all;
use rustix::net::sockopt;
use slipway_plan::{Destination, Reach, ports};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use crate::{Error, stored};

/// Long enough for a lost packet to be sent twice more.
const LIMIT: Duration = Duration::from_millis(3500);
const RESEND: Duration = Duration::from_millis(500);

pub(crate) async fn try_all(destinations: &[Destination]) -> Result<Vec<Reach>, Error> {
    let overlay = stored::spec()?.and_then(|spec| spec.network.overlay);
    let tries = destinations.iter().map(async |destination| match destination {
        Destination::Port(address) => connect(*address, Goal::Port).await,
        Destination::Datagram { to, bytes } => match timeout(LIMIT, echo(*to, *bytes)).await {
            Ok(Ok(())) => Reach::Open,
            Ok(Err(error)) => Reach::Blocked(error.to_string()),
            Err(_) => Reach::Blocked("no answer".to_owned()),
        },
        Destination::Tunnel(node) => {
            match overlay.iter().flat_map(|it| &it.peers).find(|it| it.address == *node) {
                Some(peer) => {
                    connect((peer.pod_subnet.network(), ports::KUBELET).into(), Goal::Host).await
                }
                None => Reach::Untried,
            }
        }
    });
    Ok(join_all(tries).await)
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Port,
    /// A refused connection also shows that the host was reached.
    Host,
}

async fn connect(address: SocketAddr, goal: Goal) -> Reach {
    match timeout(LIMIT, TcpStream::connect(address)).await {
        Ok(Ok(_)) => Reach::Open,
        // Only what has taken the connection can reset it.
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionReset => Reach::Open,
        Ok(Err(error)) if goal == Goal::Host && error.kind() == ErrorKind::ConnectionRefused => {
            Reach::Open
        }
        Ok(Err(error)) => Reach::Blocked(error.to_string()),
        Err(_) => Reach::Blocked("no answer".to_owned()),
    }
}

async fn echo(to: SocketAddr, bytes: u32) -> std::io::Result<()> {
    let (socket, headers) = if to.is_ipv6() {
        let socket = UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).await?;
        sockopt::set_ipv6_mtu_discover(&socket, sockopt::Ipv6PathMtuDiscovery::DO)?;
        (socket, 48)
    } else {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
        sockopt::set_ip_mtu_discover(&socket, sockopt::Ipv4PathMtuDiscovery::DO)?;
        (socket, 28)
    };
    socket.connect(to).await?;
    let payload = vec![0; bytes.min(u16::MAX.into()).saturating_sub(headers) as usize];
    loop {
        socket.send(&payload).await?;
        if let Ok(answer) = timeout(RESEND, socket.recv(&mut [0])).await {
            return answer.map(drop);
        }
    }
}
