//! What only hosts that exist need: checking them, taking them out, and being remembered by them.

pub(crate) mod check;
pub(crate) mod first_boot;
pub(crate) mod inputs;
pub(crate) mod leave;
pub(crate) mod memory;
pub(crate) mod recover;
pub(crate) mod remove;
mod saved_manifests;
