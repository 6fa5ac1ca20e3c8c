//! Standing in for a node's servers, so that other hosts can try the real ports before any exists.

use std::io::Write;
use std::time::Duration;

use slipway_plan::{Part, Port};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, UdpSocket};

use super::firewall;
use crate::Error;

const LIMIT: Duration = Duration::from_secs(120);

/// Says when it listens, and ends with its input.
pub(crate) async fn listen(part: &Part) -> Result<(), Error> {
    let address = part.address.ok_or(Error::NoSpec)?;
    let temporary = firewall::open_temporarily(part, LIMIT).await?;
    // The kernel completes a connection whether or not it is accepted. A busy port has been reported.
    let mut listeners = Vec::new();
    for port in part.shared_ports() {
        match port {
            Port::Tcp(port) => listeners.extend(TcpListener::bind((address, port)).await),
            Port::Udp(port) => drop(
                UdpSocket::bind((address, port)).await.map(|socket| tokio::spawn(answer(socket))),
            ),
        }
    }
    writeln!(std::io::stdout(), "listening").map_err(Error::io("answer"))?;
    let _ = tokio::time::timeout(LIMIT, tokio::io::stdin().read_u8()).await;
    firewall::close(&temporary).await;
    Ok(())
}

/// With one byte, so that only the way here is judged by size.
async fn answer(socket: UdpSocket) {
    while let Ok((_, sender)) = socket.recv_from(&mut [0]).await {
        let _ = socket.send_to(b"!", sender).await;
    }
}
