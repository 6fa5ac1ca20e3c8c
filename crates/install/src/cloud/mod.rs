//! Clusters whose machines slipway creates.

mod bootstrap_machine;
pub(crate) mod logins;
pub(crate) mod outdated;
mod recorded;
pub(crate) mod summary;
pub(crate) mod volumes;

pub use self::bootstrap_machine::with_bootstrap_machine;
pub use self::recorded::cloud_of;
pub(crate) use self::recorded::recorded;
