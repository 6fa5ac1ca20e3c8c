//! The images that workloads use, against the architectures of nodes.
//!
//! A [`Survey`] gathers images from files, bundles, catalogs or a cluster's objects, each with the
//! nodes that it may land on. [`check`] asks the registries and judges.

mod catalog;
mod check;
mod document;
mod files;
mod live;
mod mentions;
mod objects;
mod operator;
mod placement;
mod survey;
mod verdicts;

pub use check::{Cell, Check, Matrix, Row, check};
pub use live::LIVE_KINDS;
pub use placement::{Node, Role};
pub use survey::Survey;
