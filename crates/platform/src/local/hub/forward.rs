//! One port on the machine's loopback that leads to nodes. It needs neither pasta nor a firewall rule.
//! The hub opens its own connection to the node, so pods see the nodes' gateway as the client.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ipnet::IpNet;
use slipway_plan::Port;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::outside::Outside;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(100);
/// A UDP client is forgotten when its node has sent nothing for this long.
const UDP_IDLE_LIMIT: Duration = Duration::from_secs(60);
const MAX_UDP_CLIENTS: usize = 512;
const MAX_DATAGRAM_BYTES: usize = 1 << 16;

#[derive(Clone, Default)]
pub(super) struct Route {
    pub(super) targets: Vec<SocketAddr>,
    /// The clients that are let in. If it is empty, all are.
    pub(super) sources: Vec<IpNet>,
    /// Each client begins at the next target, and not at the last one that worked.
    pub(super) takes_turns: bool,
}

impl Route {
    fn admits(&self, client: SocketAddr) -> bool {
        self.sources.is_empty() || self.sources.iter().any(|it| it.contains(&client.ip()))
    }
}

/// Dropping this closes the port. Open TCP connections go on.
pub(super) struct Forward {
    pub(super) number: u16,
    route: watch::Sender<Route>,
    task: JoinHandle<Infallible>,
}

impl Drop for Forward {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Forward {
    /// The port 0 stands for any that is free.
    pub(super) async fn open(port: Port, outside: &Outside) -> io::Result<Self> {
        let (route, routes) = watch::channel(Route::default());
        let (address, task) = match port {
            Port::Tcp(number) => {
                let socket = outside
                    .run(move || std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, number)))
                    .await?;
                socket.set_nonblocking(true)?;
                (
                    socket.local_addr()?,
                    tokio::spawn(serve_tcp(TcpListener::from_std(socket)?, routes)),
                )
            }
            Port::Udp(number) => {
                let socket = outside
                    .run(move || std::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, number)))
                    .await?;
                socket.set_nonblocking(true)?;
                (
                    socket.local_addr()?,
                    tokio::spawn(serve_udp(UdpSocket::from_std(socket)?.into(), routes)),
                )
            }
        };
        Ok(Self { number: address.port(), route, task })
    }

    pub(super) fn lead_to(&self, route: Route) {
        self.route.send_replace(route);
    }
}

async fn serve_tcp(listener: TcpListener, route: watch::Receiver<Route>) -> Infallible {
    let first = Arc::new(AtomicUsize::new(0));
    loop {
        match listener.accept().await {
            Ok((client, address)) if route.borrow().admits(address) => {
                tokio::spawn(forward(client, route.borrow().clone(), first.clone()));
            }
            Ok(_) => {}
            Err(_) => sleep(RETRY).await,
        }
    }
}

/// Tries each node in turn, which finds a live control plane as well as the node with a host port.
async fn forward(mut client: TcpStream, route: Route, first: Arc<AtomicUsize>) {
    let (Route { targets, takes_turns, .. }, start) = (route, first.load(Ordering::Relaxed));
    for (place, target) in targets.iter().enumerate().cycle().skip(start).take(targets.len()) {
        if let Ok(Ok(mut node)) = timeout(CONNECT_TIMEOUT, TcpStream::connect(target)).await {
            first.store(place + usize::from(takes_turns), Ordering::Relaxed);
            let _ = client.set_nodelay(true).and(node.set_nodelay(true));
            let _ = tokio::io::copy_bidirectional(&mut client, &mut node).await;
            return;
        }
    }
}

/// A UDP client's own socket towards its node, and the task that sends the answers back.
struct Session(Arc<UdpSocket>, JoinHandle<()>);

impl Drop for Session {
    fn drop(&mut self) {
        self.1.abort();
    }
}

async fn serve_udp(socket: Arc<UdpSocket>, route: watch::Receiver<Route>) -> Infallible {
    let (mut sessions, mut buffer) =
        (BTreeMap::<SocketAddr, Session>::new(), vec![0; MAX_DATAGRAM_BYTES]);
    loop {
        let Ok((length, client)) = socket.recv_from(&mut buffer).await else {
            sleep(RETRY).await;
            continue;
        };
        let route = route.borrow().clone();
        sessions.retain(|_, Session(node, answers)| {
            !answers.is_finished() && node.peer_addr().is_ok_and(|it| route.targets.contains(&it))
        });
        let place = usize::from(client.port()).checked_rem(route.targets.len());
        let Some(target) = place.filter(|_| route.admits(client)).map(|it| route.targets[it])
        else {
            continue;
        };
        if !sessions.contains_key(&client) {
            if sessions.len() >= MAX_UDP_CLIENTS {
                sessions.pop_first();
            }
            sessions.extend(
                open_session(socket.clone(), client, target).await.ok().map(|it| (client, it)),
            );
        }
        if let Some(Session(node, _)) = sessions.get(&client) {
            let _ = node.send(&buffer[..length]).await;
        }
    }
}

async fn open_session(
    front: Arc<UdpSocket>,
    client: SocketAddr,
    target: SocketAddr,
) -> io::Result<Session> {
    let node = Arc::new(UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?);
    node.connect(target).await?;
    let from_node = node.clone();
    let answers = tokio::spawn(async move {
        let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
        while let Ok(Ok(length)) = timeout(UDP_IDLE_LIMIT, from_node.recv(&mut buffer)).await {
            let _ = front.send_to(&buffer[..length], client).await;
        }
    });
    Ok(Session(node, answers))
}
