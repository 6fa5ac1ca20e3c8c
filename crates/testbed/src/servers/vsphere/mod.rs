//! vcsim, which emulates vCenter.
//! It speaks the API of 6.5, and grants every privilege.

use std::path::PathBuf;
use std::process::Command;

use super::{Server, folder};
use crate::command::SLOW;
use crate::{Result, Run, cache, files, install_on_machine};

/// Debian has the simulator as a library only.
const MAIN: &str = include_str!("vcsim.go");

/// Has `/DC0/host/DC0_C0`, `/DC0/datastore/LocalDS_0`, and the networks `VM Network` and `DC0_DVPG0`.
pub struct Vcsim {
    _server: Server,
}

impl Vcsim {
    /// It speaks plain HTTP, so that a [`Web`](crate::Web) in front can change its answers.
    pub const ADDRESS: &str = "127.0.0.1:8989";
    pub const USER: &str = "installer@vsphere.test";
    pub const PASSWORD: &str = "vcenter<&>password-3d";

    /// Must be called before the network is sealed.
    pub fn install() -> Result<PathBuf> {
        let folder = cache::prepared("vcsim", MAIN, |folder| {
            install_on_machine(&["golang-go", "golang-github-vmware-govmomi-dev"])?;
            files::write(folder.join("main.go"), MAIN)?;
            let mut build = Command::new("/usr/bin/go");
            build.current_dir(folder).env_remove("GOROOT").env_remove("GOFLAGS");
            build.envs([
                ("GO111MODULE", "off"),
                ("GOPATH", "/usr/share/gocode"),
                ("CGO_ENABLED", "0"),
            ]);
            build.args(["build", "-o", "vcsim", "main.go"]).run(SLOW).map(drop)
        })?;
        Ok(folder.join("vcsim"))
    }

    pub fn start() -> Result<Self> {
        // The simulated datastores' files go with this folder.
        let (folder, mut command) = (folder()?, Command::new("env"));
        command.arg(format!("TMPDIR={}", folder.path().display())).arg(Self::install()?);
        command.args([Self::ADDRESS, Self::USER, Self::PASSWORD]);
        Ok(Self { _server: Server::start(folder, &command, Self::ADDRESS)? })
    }
}
