//! `create install-config`: the file is checked before it is written, and never replaces one.

use std::path::{Path, PathBuf};

use slipway_config::{Answers, Document, FILE_NAME, convert_inventory};
use slipway_finding::{Finding, Secret};
use slipway_state::{ClusterDir, create_private_dir, write_new};

use crate::{Failure, Stage, target_of};

#[derive(Debug)]
pub struct NewConfig {
    yaml: Secret,
    /// What the user should know, or must still mend.
    pub findings: Vec<Finding>,
}

impl NewConfig {
    /// For before any question is asked.
    pub fn check_place(dir: &ClusterDir) -> Result<(), Failure> {
        let path = dir.root().join(FILE_NAME);
        if path.symlink_metadata().is_err() {
            return Ok(());
        }
        let finding = Finding::fail("config.exists", format!("{} exists already", path.display()));
        Err(Failure::new(
            Stage::Other,
            finding.fix("Edit it, move it away, or choose another --dir."),
        ))
    }

    pub fn from_answers(answers: &Answers) -> Result<Self, Failure> {
        let (yaml, target) = (answers.to_yaml(), target_of(&answers.release)?);
        let document = Document::parse(FILE_NAME, yaml.expose().as_bytes());
        let findings = document.map_or_else(|findings| findings, |document| document.check(target));
        // The lines are those of a file that the user has not seen.
        let findings =
            findings.into_iter().map(|finding| Finding { evidence: Vec::new(), ..finding });
        let (failures, findings) = findings.partition(Finding::is_failure);
        Failure::if_any(Stage::Config, failures)?;
        Ok(Self { yaml, findings })
    }

    pub fn from_inventory(path: &Path) -> Result<Self, Failure> {
        let converted =
            convert_inventory(path).map_err(|findings| Failure::of_all(Stage::Config, findings))?;
        Ok(Self { yaml: converted.yaml, findings: converted.findings })
    }

    pub fn write(&self, dir: &ClusterDir) -> Result<PathBuf, Failure> {
        let path = dir.root().join(FILE_NAME);
        create_private_dir(dir.root())?;
        write_new(&path, self.yaml.expose().as_bytes())?;
        Ok(path)
    }
}
