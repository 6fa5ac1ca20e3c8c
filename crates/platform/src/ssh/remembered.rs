//! The `--ssh-config` and `--key` that a cluster directory remembers. Only their paths are stored,
//! and only on this machine: the masters' copy of the directory leaves this file out.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use slipway_state::{ClusterDir, Error, read_versioned, write_versioned};

use super::Settings;

const FILE: &str = "ssh.json";
const VERSION: u32 = 1;
/// To OpenSSH this name means that no config is read.
const NO_CONFIG: &str = "none";

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    config: Option<PathBuf>,
    keys: Vec<PathBuf>,
}

fn read(dir: &ClusterDir) -> Result<Record, Error> {
    let empty = Record { version: VERSION, ..Record::default() };
    Ok(read_versioned(&dir.private().join(FILE), VERSION)?.unwrap_or(empty))
}

impl Settings {
    /// Takes each option that the user has not given from the directory.
    pub fn or_remembered(&self, dir: &ClusterDir) -> Result<Self, Error> {
        let (Record { config, keys, .. }, mut settings) = (read(dir)?, self.clone());
        if settings.config.is_none() {
            settings.missing_config = config.clone().filter(|it| it != NO_CONFIG && !it.exists());
            settings.config = config;
        }
        if settings.keys.is_empty() {
            (settings.keys, settings.missing_keys) = keys.into_iter().partition(|it| it.exists());
        }
        Ok(settings)
    }

    /// Stores the options for later commands. An option that is not set keeps its stored value.
    pub fn remember(&self, dir: &ClusterDir) -> Result<(), Error> {
        // A value that names no file may be a key that was pasted in place of its path.
        let absolute = |path: &PathBuf| {
            std::path::absolute(path).ok().filter(|it| it.exists() && it.to_str().is_some())
        };
        let config = |path: &PathBuf| match path == NO_CONFIG {
            true => Some(path.clone()),
            false => absolute(path),
        };
        let (before, keys) = (read(dir)?, Vec::from_iter(self.keys.iter().filter_map(absolute)));
        let record = Record {
            version: VERSION,
            config: self.config.as_ref().and_then(config).or(before.config.clone()),
            keys: if keys.is_empty() { before.keys.clone() } else { keys },
        };
        if record != before {
            write_versioned(&dir.private().join(FILE), &record)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stored_version_opens_whole() {
        slipway_testbed::assert_opens_whole::<Record>(include_str!("../../formats/ssh.v1.json"));
    }

    #[test]
    fn paths_are_remembered_until_others_are_given_and_a_missing_file_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let dir = ClusterDir::at(folder.path()).unwrap();
        dir.create_private().unwrap();
        let [key, other] = ["key", "other"].map(|name| folder.path().join(name));
        [&key, &other].iter().for_each(|path| std::fs::write(path, "secret").unwrap());
        let relative = PathBuf::from("Cargo.toml");
        let config = Some(std::path::absolute(&relative).unwrap());
        Settings::new(Some(relative), vec![key.clone(), "pasted secret".into()])
            .remember(&dir)
            .unwrap();
        assert!(!std::fs::read_to_string(dir.private().join(FILE)).unwrap().contains("secret"));
        let used = |given: &Settings| {
            let Settings { config, keys, .. } = given.or_remembered(&dir).unwrap();
            (config, keys)
        };
        assert_eq!(used(&Settings::default()), (config.clone(), vec![key]));

        let later = Settings::new(None, vec![other.clone()]);
        assert_eq!(used(&later), (config.clone(), vec![other.clone()]));
        later.remember(&dir).unwrap();
        assert_eq!(used(&Settings::default()), (config, vec![other.clone()]));

        Settings::new(Some(other.clone()), Vec::new()).remember(&dir).unwrap();
        std::fs::remove_file(&other).unwrap();
        let settings = Settings::default().or_remembered(&dir).unwrap();
        assert_eq!(settings.missing_config, Some(other.clone()));
        assert_eq!(settings.missing_keys, [other]);
    }
}
