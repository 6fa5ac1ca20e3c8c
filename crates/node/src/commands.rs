//! The agent's command line. Installers of later versions call it, so it only ever grows.

use std::io::{self, BufRead, Read};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use slipway_plan::{Delivery, PROTOCOL_VERSION};
use slipway_state::parse_versioned;

use crate::control::Request;
use crate::{
    Error, agent, containerd, control, etcd, facts, gather, health, host, logs, reach, stored,
};

const INPUT_LIMIT: u64 = 32 << 20;
/// How long a command waits for an agent that is being started.
const AGENT_START: Duration = Duration::from_secs(20);

/// Runs one command, and returns the JSON that it answers with.
pub fn run(command: &str) -> Result<String, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::io("start the runtime"))?;
    let answer = runtime.block_on(async {
        match command {
            "run" => match agent::run().await? {},
            "facts" => json(&facts::gather().await?),
            "state" => json(&health::report().await?),
            "apply" => {
                let delivery: Delivery = parse_versioned("the spec", &input()?, PROTOCOL_VERSION)?;
                stored::accept(&delivery).await?;
                json(&control::ask(Request::Converge, AGENT_START).await?)
            }
            "etcd" => json(&etcd::perform(&request()?).await?),
            "gather" => json(&gather::gather().await),
            "proven" => json(&logs::note_proof()),
            "reach" => json(&reach::try_all(&request::<Vec<_>>()?).await?),
            "survey" => json(&host::survey::survey(&request()?).await?),
            "listen" => json(&host::listen(&first_line()?).await?),
            "receive" => json(&host::receive()?),
            "enlist" => json(&host::enlist(&request()?).await?),
            "dismiss" => json(&host::dismiss(&request::<String>()?).await?),
            "keep" => json(&stored::keep(&input()?)?),
            "recall" => stored::recall(),
            "load-image" => json(&containerd::load_from_stdin().await?),
            other => Err(Error::UnknownCommand(other.to_owned())),
        }
    });
    // A read of standard input cannot be cancelled.
    runtime.shutdown_background();
    answer
}

fn input() -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    io::stdin().take(INPUT_LIMIT).read_to_end(&mut bytes).map_err(Error::io("read the input"))?;
    Ok(bytes)
}

fn request<T: DeserializeOwned>() -> Result<T, Error> {
    serde_json::from_slice(&input()?).map_err(Error::io("read the request"))
}

/// For a command whose input stays open.
fn first_line<T: DeserializeOwned>() -> Result<T, Error> {
    let mut line = Vec::new();
    io::stdin()
        .lock()
        .take(INPUT_LIMIT)
        .read_until(b'\n', &mut line)
        .map_err(Error::io("read the input"))?;
    serde_json::from_slice(&line).map_err(Error::io("read the request"))
}

fn json(answer: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(answer).map_err(Error::io("write the answer"))
}
