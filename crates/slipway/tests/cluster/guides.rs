//! The guides, followed as they are written.

use std::fs;
use std::path::Path;
use std::process::Command;

use slipway_testbed::{Account, Hosts, Run, Sealed, install_on_machine};

use crate::support::{AS_NOBODY, BINARY, Cluster, ENVIRONMENT, PATIENCE, build_release, seal};

/// A sealed cluster can pull nothing, so the release's own busybox takes the place of Docker Hub's.
const BUSYBOX: (&str, &str) = (
    "busybox:1.37",
    "$(slipway --dir demo status -o json | grep -o 'slipway.invalid/probe:[a-z0-9]*' | head -n 1)",
);

/// The page's `sh` blocks in order. A `yaml` block is written to the file that its first line names.
fn script(page: &str) -> String {
    let step = |block: &str| match block.split_once('\n').unwrap() {
        ("sh", commands) => commands.to_owned(),
        ("yaml", file) => {
            let (path, content) = file.strip_prefix("# ").unwrap().split_once('\n').unwrap();
            format!("mkdir -p $(dirname {path}); cat >{path} <<END\n{content}END\n")
        }
        (other, _) => panic!("a guide has a block of {other}, which nothing runs"),
    };
    page.split("```").skip(1).step_by(2).map(step).collect()
}

fn guide(name: &str) -> String {
    let guides = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/guides");
    fs::read_to_string(guides.join(name)).unwrap()
}

/// A reader, in a folder of their own, whose cluster is `demo`.
struct Reader {
    cluster: Cluster,
    account: Account,
}

impl Reader {
    fn new(account: Account) -> Self {
        let mut cluster = Cluster::unconfigured();
        let home = cluster.scratch.path().to_owned();
        cluster.dir = home.join("demo");
        // An ordinary user may be unable to enter the checkout.
        fs::copy(BINARY, home.join("slipway")).unwrap();
        if let Account::User = account {
            install_on_machine(&["uidmap"]).unwrap();
            fs::write(home.join("ranges"), "nobody:3000000:65536\n").unwrap();
            let launcher = ["unshare", "--mount", "sh", "-c", AS_NOBODY, home.to_str().unwrap()];
            cluster.launcher =
                [&launcher[..], &["./slipway"]].concat().iter().map(|it| it.to_string()).collect();
        }
        Self { cluster, account }
    }

    fn home(&self) -> &Path {
        self.cluster.scratch.path()
    }

    /// Gives the reader a copy of the hosts' SSH config and key, and returns the option that names it.
    fn ssh_option(&self, hosts: &Hosts) -> String {
        let (config, own) = (hosts.ssh_config(), self.home().join("ssh"));
        let folder = config.parent().unwrap();
        Command::new("cp").arg("-r").args([folder, &own]).run(PATIENCE).unwrap();
        let text = fs::read_to_string(&config).unwrap();
        let text = text.replace(folder.to_str().unwrap(), own.to_str().unwrap());
        fs::write(own.join("config"), text).unwrap();
        format!("--ssh-config {}", own.join("config").display())
    }

    /// Builds the release while the mirrors can still be reached.
    fn fill_cache(&self, release: &str) {
        self.run(
            Command::new("sh"),
            &format!("slipway create cluster --dry-run --release {release}"),
        );
    }

    /// Returns what the commands print. `changes` put the test's names in place of the page's.
    fn follow(&self, shell: Command, page: &str, changes: &[(&str, &str)]) -> String {
        let script = changes.iter().fold(script(page), |script, (from, to)| {
            assert!(script.contains(from), "{from}");
            script.replace(from, to)
        });
        self.run(shell, &script)
    }

    fn run(&self, mut shell: Command, script: &str) -> String {
        let home = self.home();
        if let Account::User = self.account {
            Command::new("chown").args(["-R", "65534:65534"]).arg(home).run(PATIENCE).unwrap();
            shell.args(["-c", "exec \"$@\"", "sh", "unshare", "--mount", "sh", "-c", AS_NOBODY]);
            shell.arg(home).arg("sh");
        }
        shell.args(["-ec", &format!("PATH=$PWD:$PATH; export no_proxy='*'\n{script}")]);
        shell.envs(ENVIRONMENT).env("KUBECONFIG", home.join("kubeconfig"));
        shell.env_remove("SUDO_USER").current_dir(home).run(PATIENCE * 4).unwrap()
    }
}

fn follow_locally(name: &str, changes: &[(&str, &str)]) -> String {
    let _sealed = seal();
    Reader::new(Account::Root).follow(Command::new("sh"), &guide(name), changes)
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn opt_in_first_cluster() {
    let printed = follow_locally("first-cluster.md", &[BUSYBOX]);
    assert!(printed.contains("hello from a pod") && printed.contains("worker-1"), "{printed}");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn coming_from_kind() {
    let printed = follow_locally("coming-from-kind.md", &[]);
    assert!(printed.contains("edited just now"), "{printed}");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn exposing_an_application() {
    install_on_machine(&["curl"]).unwrap();
    let printed = follow_locally("exposing-an-application.md", &[BUSYBOX]);
    assert_eq!(printed.matches("it works\n").count(), 2, "{printed}");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn opt_in_backup_and_recovery() {
    let printed = follow_locally("backup-and-recovery.md", &[]);
    assert_eq!(printed.matches("----\n42\n").count(), 2, "{printed}");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn opt_in_upgrading() {
    ["kubernetes:1.33", "kubernetes:1.34"].into_iter().for_each(build_release);
    let printed = follow_locally("upgrading.md", &[]);
    let node = printed.lines().rfind(|it| it.starts_with("master-0 "));
    assert!(printed.contains("1.34.") && node.unwrap().contains("v1.33."), "{printed}");
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn opt_in_the_local_guides_as_an_ordinary_user() {
    install_on_machine(&["curl"]).unwrap();
    let reader = Reader::new(Account::User);
    for release in ["kubernetes", "kubernetes:1.33", "kubernetes:1.34"] {
        reader.fill_cache(release);
    }
    let _sealed = Sealed::enter().unwrap();
    for (name, changes, expected) in [
        ("first-cluster.md", &[BUSYBOX][..], "hello from a pod"),
        ("coming-from-kind.md", &[], "edited just now"),
        ("exposing-an-application.md", &[BUSYBOX], "it works"),
        ("backup-and-recovery.md", &[], "----\n42\n"),
        ("upgrading.md", &[], "v1.33."),
    ] {
        let printed = reader.follow(Command::new("sh"), &guide(name), changes);
        assert!(printed.contains(expected), "{name}: {printed}");
        fs::remove_dir_all(&reader.cluster.dir).unwrap();
    }
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn opt_in_production() {
    for account in [Account::Root, Account::User] {
        let (hosts, reader) = (Hosts::boot(&["cp1", "cp2", "cp3"]).unwrap(), Reader::new(account));
        reader.fill_cache("kubernetes");
        let with_ssh = format!("slipway {} ", reader.ssh_option(&hosts));
        let changes = [(".example.com, user: ops", ", user: tester"), ("slipway ", &with_ssh)];
        let printed = reader.follow(hosts.on_network("sh"), &guide("production.md"), &changes);
        assert_eq!(printed.matches(" Ready ").count(), 3, "{printed}");
    }
}

/// `tests/checks` follows the guide's OpenShift half, against its own registries.
#[test]
#[ignore = "needs root and the package mirrors"]
fn opt_in_air_gap() {
    let page = guide("air-gap.md");
    let (outside, inside) = page.split_once("\nInside, ").unwrap();
    let inside = inside.split_once("## OpenShift").unwrap().0;
    let disk = ("/media/disk", "disk");
    let readers = [Account::Root, Account::User].map(Reader::new);
    for reader in &readers {
        reader.follow(Command::new("sh"), outside, &[disk]);
    }
    let _sealed = Sealed::enter().unwrap();
    for reader in readers {
        let image = ("/media/disk/app.tar", "demo/.slipway/release/images/probe.tar");
        let no_cache = ("slipway --dir", "SLIPWAY_CACHE=empty-cache slipway --dir");
        let printed = reader.follow(Command::new("sh"), inside, &[image, disk, no_cache]);
        assert!(printed.contains("slipway.invalid/probe:"), "{printed}");
    }
}

#[test]
#[ignore = "needs root and the package mirrors"]
fn a_failed_openshift_install() {
    let (hosts, reader) = (Hosts::boot(&["boot", "m0"]).unwrap(), Reader::new(Account::User));
    let add_core =
        "useradd -m -p '*' core; echo 'core ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/core";
    for host in ["boot", "m0"] {
        hosts.run(host, add_core, PATIENCE).unwrap();
    }
    let fail = r#"systemd-run --wait --unit bootkube sh -c 'echo "F0304 05:06:07.1 1 a.go:1] could not find any bootstrap node IPs"; sleep 1; exit 1'; true"#;
    hosts.run("boot", fail, PATIENCE).unwrap();
    let prod = reader.home().join("prod");
    fs::create_dir(&prod).unwrap();
    let log = "level=error msg=Bootstrap failed to complete: timed out waiting for the condition\n";
    fs::write(prod.join(".openshift_install.log"), log).unwrap();
    let master = format!("m0 {}", reader.ssh_option(&hosts));
    let changes = [("192.0.2.10", "boot"), ("192.0.2.11", &master)];
    let page = guide("failed-openshift-install.md");
    let printed = reader.follow(hosts.on_network("sh"), &page, &changes);
    assert!(printed.starts_with("These logs show only symptoms"), "{printed}");
    let html = fs::read_to_string(reader.home().join("cause.html")).unwrap();
    assert!(html.contains("node.no-usable-ip"), "{printed}");
}
