//! Running `docker-credential-NAME`. Whatever it prints may be a secret, and is never repeated.

use std::process::Output;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use slipway_finding::Secret;
use slipway_system::process::{Error, Input, short_output};
use tokio::process::Command;

use super::{Login, Proof};
use crate::Cause;
use crate::reference::DOCKER_HUB;

const DEADLINE: Duration = Duration::from_secs(30);
/// The protocol's user name for a secret that is a refresh token.
const TOKEN_USER: &str = "<token>";

pub(super) async fn ask(name: &str, host: &str) -> Result<Option<Login>, Cause> {
    let program = format!("docker-credential-{name:.100}");
    let failed = |problem: String| Cause::Helper(format!("{program} {problem}"));
    if name.contains('/') {
        return Err(failed("is a path, not a program's name".to_owned()));
    }
    let server = if host == DOCKER_HUB { "https://index.docker.io/v1/" } else { host };
    let mut command = Command::new(&program);
    let asking = short_output(command.arg("get"), Input::Bytes(server.as_bytes()), DEADLINE);
    let Output { status, stdout: answer, .. } = asking.await.map_err(|error| match error {
        Error::TimedOut(_) => failed(format!("did not answer in {} s", DEADLINE.as_secs())),
        _ => failed(format!("cannot be run: {error}")),
    })?;
    if !status.success() {
        let has_none = String::from_utf8_lossy(&answer).contains("credentials not found");
        return if has_none { Ok(None) } else { Err(failed("failed".to_owned())) };
    }
    let answer: Value =
        serde_json::from_slice(&answer).map_err(|_| failed("did not print JSON".to_owned()))?;
    let proof = match (answer["Username"].as_str(), answer["Secret"].as_str()) {
        (_, None | Some("")) => return Ok(None),
        (Some(TOKEN_USER), Some(token)) => Proof::Identity(Secret::new(token)),
        (user, Some(password)) => {
            let login = format!("{}:{password}", user.unwrap_or_default());
            Proof::Basic(Secret::new(STANDARD.encode(login)))
        }
    };
    Ok(Some(Login { proof, origin: format!("the login from {program}") }))
}
