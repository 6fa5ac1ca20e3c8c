//! Running a program to its end, and reading the mount table.

pub mod mounts;
pub mod process;
