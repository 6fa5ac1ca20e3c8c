//! A master's account for etcd. Without one, a later account could be given etcd's id, and so its data.

use serde::{Deserialize, Serialize};
use slipway_plan::{ETCD_USER, paths};

use super::run;
use crate::Error;

const LAST_SYSTEM_ID: u32 = 999;

/// The user and its group have the same name and id.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Account {
    name: String,
    pub(super) id: u32,
    /// The host had it before, as Fedora CoreOS does.
    is_hosts: bool,
}

async fn entry(database: &str, key: &str) -> Option<String> {
    run("getent", &[database, key]).await.ok()
}

async fn is_free(key: &str) -> bool {
    entry("passwd", key).await.is_none() && entry("group", key).await.is_none()
}

impl Account {
    pub(super) async fn choose() -> Result<Self, Error> {
        if entry("passwd", &ETCD_USER.to_string()).await.is_some_and(|it| it.starts_with("etcd:")) {
            return Ok(Self { name: "etcd".to_owned(), id: ETCD_USER, is_hosts: true });
        }
        // The CIS check 1.1.12 looks for the name `etcd`, so it fails for the other name.
        let name = if is_free("etcd").await { "etcd" } else { "slipway-etcd" };
        for id in ETCD_USER..=LAST_SYSTEM_ID {
            if is_free(&id.to_string()).await {
                return Ok(Self { name: name.to_owned(), id, is_hosts: false });
            }
        }
        Err(Error::NoFreeId)
    }

    pub(super) async fn create(&self) -> Result<(), Error> {
        let (name, id) = (self.name.as_str(), self.id.to_string());
        if !self.is_hosts && entry("group", name).await.is_none() {
            run("groupadd", &["--system", "--gid", &id, name]).await?;
        }
        if entry("passwd", name).await.is_none() {
            let login = [
                "--no-create-home",
                "--no-log-init",
                "--home-dir",
                paths::ETCD_DATA,
                "--shell",
                "/bin/false",
            ];
            run(
                "useradd",
                &[&["--system", "--uid", &id, "--gid", &id], &login[..], &[name]].concat(),
            )
            .await?;
        }
        Ok(())
    }

    /// Either command fails where there is nothing left for it to do.
    pub(super) async fn remove(&self) {
        for program in ["userdel", "groupdel"].into_iter().filter(|_| !self.is_hosts) {
            let _ = run(program, &[&self.name]).await;
        }
    }
}
