//! What a wait is still waiting for, so that a timeout can say so.

use std::error::Error;
use std::fmt::Display;

use slipway_cluster::Waiting;
use slipway_finding::error_chain;

/// The namespace of the pods that a wait may be stuck on: CoreDNS and the probes.
pub(crate) const NAMESPACE: &str = "kube-system";

pub(crate) type Waits = Waiting<Stuck>;

/// What a wait has not yet seen.
#[derive(Debug, Clone)]
pub(crate) struct Stuck {
    pub(crate) what: String,
    pub(crate) node: Option<String>,
    /// A system pod whose events and log may say more.
    pub(crate) pod: Option<String>,
}

impl Stuck {
    pub(crate) fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), node: None, pod: None }
    }

    pub(crate) fn on(what: impl Display, error: &dyn Error) -> Self {
        Self::new(format!("{what}: {}", error_chain(error)))
    }

    pub(crate) fn at(self, node: &str) -> Self {
        Self { node: Some(node.to_owned()), ..self }
    }
}
