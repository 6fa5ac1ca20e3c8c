//! A client for the AWS APIs: the standard credential chain, signing, retries and paging.

mod client;
mod ec2;
mod error;
mod form;
mod route53;
mod service;
mod tagging;

pub use client::{Client, Settings};
pub use ec2::is_public_subnet;
pub use error::Error;
pub use form::Form;
pub use route53::{Zone, dns_name};
pub use service::Service;
