//! Clusters whose machines slipway creates.

mod bootstrap_machine;
pub(crate) mod logins;
pub(crate) mod outdated;
pub(crate) mod volumes;

pub use self::bootstrap_machine::with_bootstrap_machine;
