//! What only clusters on hosts need, whether the hosts are the user's or a cloud's.

pub(crate) mod check;
pub(crate) mod directory_copy;
pub(crate) mod directory_tag;
pub(crate) mod first_boot;
pub(crate) mod inputs;
pub(crate) mod remove;
pub(crate) mod saved_manifests;
