//! A cluster on hosts with real systemd and sshd.

use std::ops::{Deref, DerefMut};
use std::process::Command;

use serde_json::{Value, json};
use slipway_testbed::{Hosts, Run};

use super::{BINARY, Cluster, ENVIRONMENT, PATIENCE, seal};

pub(crate) struct OnHosts {
    cluster: Cluster,
    pub(crate) hosts: Hosts,
    names: Vec<String>,
}

/// A name that starts with `cp` is a master's. The others log in as an ordinary user.
pub(crate) fn entry(name: &str) -> Value {
    match name.starts_with("cp") {
        true => json!({"name": name, "role": "master", "address": name}),
        false => json!({"name": name, "role": "worker", "address": name, "user": "tester"}),
    }
}

impl OnHosts {
    /// The config lists the first `listed` of the hosts.
    pub(crate) fn new(names: &[&str], listed: usize) -> Self {
        Self::on(Hosts::boot(names).unwrap(), names, listed)
    }

    pub(crate) fn on(hosts: Hosts, names: &[&str], listed: usize) -> Self {
        // The hosts' network is sealed by itself.
        drop(seal());
        // Debian 12's default key exchange costs more than most of the commands that it carries.
        let settings = std::fs::read_to_string(hosts.ssh_config()).unwrap();
        std::fs::write(hosts.ssh_config(), format!("KexAlgorithms curve25519-sha256\n{settings}"))
            .unwrap();
        let (mut cluster, mut network) = (Cluster::unconfigured(), hosts.on_network(BINARY));
        network.arg("--ssh-config").arg(hosts.ssh_config());
        cluster.launcher = [network.get_program()]
            .into_iter()
            .chain(network.get_args())
            .map(|it| it.to_str().unwrap().to_owned())
            .collect();
        let config = json!({
            "apiVersion": "v1",
            "metadata": {"name": "test"},
            "baseDomain": "slipway.test",
            "networking": {"machineNetwork": [{"cidr": "192.0.2.0/24"}]},
            "platform": {"none": {"hosts": names[..listed].iter().map(|it| entry(it)).collect::<Vec<_>>()}},
        });
        cluster.write("install-config.yaml", &format!("{config:#}"));
        Self { cluster, hosts, names: names.iter().map(|it| (*it).to_owned()).collect() }
    }

    pub(crate) fn list(&self, change: impl FnOnce(&mut Vec<Value>)) {
        self.configure(|config| {
            change(config["platform"]["none"]["hosts"].as_array_mut().unwrap())
        });
    }

    /// Unlike [`Cluster::command`], it has no `--ssh-config` of its own.
    pub(crate) fn plain_command(&self, line: &str) -> Command {
        let mut command = self.hosts.on_network(BINARY);
        command.envs(ENVIRONMENT).arg("--dir").arg(&self.dir).args(line.split(' '));
        command
    }

    /// `status` with an SSH config that has no key, so that every host refuses the login.
    pub(crate) fn status_without_login(&self) -> Value {
        let config = self.scratch.path().join("keyless_config");
        let settings = std::fs::read_to_string(self.hosts.ssh_config()).unwrap();
        std::fs::write(&config, format!("PubkeyAuthentication no\n{settings}")).unwrap();
        let mut status = self.plain_command("status -o json --ssh-config");
        serde_json::from_str(&status.arg(config).run(PATIENCE).unwrap()).unwrap()
    }

    #[track_caller]
    pub(crate) fn sh(&self, host: &str, script: &str) -> String {
        self.hosts.run(host, script, PATIENCE).unwrap()
    }

    /// All that an install could leave on a host, but for what its own services write.
    pub(crate) fn traces(&self, host: &str) -> Vec<String> {
        let script = "find /etc /opt /usr/local /usr/libexec /var /run /root /home ! -path '/run/systemd/*' ! -path '/run/udev/*' ! -path '/run/user/*' ! -path '/run/sudo*' \
                      ! -path '/run/mount/*' ! -path '/var/log/journal/*' ! -path '/var/lib/sudo/*' ! -name '*.old' 2>/dev/null; \
                      cut -d' ' -f5 /proc/1/mountinfo; ip -brief link | cut -d' ' -f1; ip route; sysctl net.ipv4.ip_forward; \
                      ps -eo comm= | grep -E 'kube|etcd|containerd|slipway|catatonit|coredns|httpd'; true";
        let mut lines: Vec<_> = self.sh(host, script).lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    pub(crate) fn assert_as_before(&self, host: &str, before: &[String]) {
        let mut differences = Vec::new();
        // A temporary agent goes a moment after its connection.
        let _ = slipway_testbed::wait_until("a clean host", PATIENCE / 10, || {
            let now = self.traces(host);
            differences = now
                .iter()
                .filter(|it| !before.contains(it))
                .chain(before.iter().filter(|it| !now.contains(it)))
                .cloned()
                .collect();
            Ok(differences.is_empty())
        });
        assert_eq!(differences, [""; 0], "{host}");
    }
}

impl Deref for OnHosts {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for OnHosts {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

impl Drop for OnHosts {
    fn drop(&mut self) {
        for name in self.names.iter().filter(|_| std::thread::panicking()) {
            let logs =
                self.hosts.run(name, "tail -n 8 /var/log/slipway/*.log | cut -c -400", PATIENCE);
            eprintln!("{name}: {}", logs.unwrap_or_default());
        }
        // The hosts go with all that is on them.
        let _ = std::fs::remove_dir_all(&self.cluster.dir);
    }
}
