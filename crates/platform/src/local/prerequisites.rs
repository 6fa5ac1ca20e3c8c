//! What the machine must offer. Each lack is one finding, with its fix.
//! Kernel modules are not checked here. A missing one is reported by the step that needs it.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, capabilities};
use slipway_finding::{Finding, shell_word};
use slipway_state::ClusterDir;

use super::hub::port_refusal;
use super::record::{Layout, Record};
use super::registration::Registration;
use super::user_namespace::{IDS_NEEDED, free_range, subordinate_range, user_name};

const APPARMOR_LIMIT: &str = "kernel.apparmor_restrict_unprivileged_userns";

pub(super) fn check(dir: &ClusterDir, record: &Record, running: bool) -> Vec<Finding> {
    let privileges = if geteuid().is_root() { root() } else { ordinary_user() };
    let mut findings: Vec<_> =
        [kernel(), owner(record).or(privileges), disks(record), directory(dir), copy(dir)]
            .into_iter()
            .flatten()
            .collect();
    // A running cluster holds its ports itself, and its hub checks new ones.
    if !running {
        findings.extend(record.ports.iter().filter_map(|port| {
            let error = TcpListener::bind((Ipv4Addr::LOCALHOST, port.host)).err()?;
            Some(port_refusal(port.host, &error))
        }));
    }
    findings
}

pub(super) fn of_directory(dir: &ClusterDir, record: &Record) -> Vec<Finding> {
    owner(record).into_iter().chain(copy(dir)).collect()
}

fn kernel() -> Option<Finding> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    slipway_plan::is_old_kernel(&release).then(|| {
        Finding::fail("node.kernel-too-old", format!("this machine runs Linux {release}"))
            .fix("Use Linux 5.13 or later, which kube-proxy needs.")
    })
}

fn owner(record: &Record) -> Option<Finding> {
    (record.owner != geteuid().as_raw()).then(|| {
        Finding::fail(
            "local.other-owner",
            format!("this cluster was made by user {}", record.owner),
        )
        .fix("Run slipway as that user.")
    })
}

fn disks(record: &Record) -> Option<Finding> {
    let (summary, fix) = match () {
        () if record.disks.is_empty() => return None,
        () if !geteuid().is_root() => (
            "disks are loop devices, and only root can make those",
            format!(
                "{}, or remove the disks from the config: claims of the default storage class need no disk.",
                with_sudo()
            ),
        ),
        () if Path::new("/dev/loop-control").exists() || Path::new("/sys/module/loop").exists() => {
            return None;
        }
        () => ("this kernel has no loop devices for the disks", "Run `modprobe loop`.".to_owned()),
    };
    Some(Finding::fail("local.disks-unavailable", summary).field("platform.local.disks").fix(fix))
}

fn root() -> Option<Finding> {
    let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN;
    let lacking = capabilities(None).is_ok_and(|sets| !sets.effective.contains(needed));
    lacking.then(|| {
        Finding::fail("local.not-privileged", "root here may not create namespaces")
            .fix("In a container, start that container with --privileged.")
    })
}

fn ordinary_user() -> Option<Finding> {
    let setting = |name: &str| {
        let value = fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")));
        value.unwrap_or_default().trim().to_owned()
    };
    let refusal = |name: &str, fix: String| {
        let summary = format!("{name} keeps ordinary users from making user namespaces");
        Some(Finding::fail("local.user-namespaces-off", summary).fix(fix))
    };
    // Turning one of these on would change the rules for every user and program on the machine.
    let switches = ["user.max_user_namespaces", "kernel.unprivileged_userns_clone"];
    if let Some(name) = switches.into_iter().find(|name| setting(name) == "0") {
        return refusal(name, format!("{}.", with_sudo()));
    }
    let has_profile =
        fs::read_to_string("/proc/self/attr/current").is_ok_and(|own| own.contains('('));
    if setting(APPARMOR_LIMIT) == "1" && !has_profile {
        let command = allow_in_apparmor(&program(), geteuid().as_raw());
        return refusal(
            APPARMOR_LIMIT,
            format!("Allow user namespaces for slipway only: {command}"),
        );
    }

    let (user, mut lacks, mut fixes) = (user_name(), Vec::new(), Vec::new());
    if ["newuidmap", "newgidmap"].iter().any(|name| which::which(name).is_err()) {
        lacks.push("the newuidmap program".to_owned());
        fixes.push("install it (the uidmap package, or shadow-utils)".to_owned());
    }
    if ["/etc/subuid", "/etc/subgid"].iter().any(|file| subordinate_range(file).is_none()) {
        lacks.push(format!("{IDS_NEEDED} subordinate ids in /etc/subuid and /etc/subgid"));
        let range = free_range();
        fixes
            .push(format!("run `sudo usermod --add-subuids {range} --add-subgids {range} {user}`"));
    }
    (!lacks.is_empty()).then(|| {
        let summary = format!("to run nodes without root, {user} needs {}", lacks.join(", and "));
        Finding::fail("local.subordinate-ids-missing", summary).fix(format!(
            "{}, or {}.",
            with_sudo(),
            fixes.join(" and ")
        ))
    })
}

/// Two directories with one id would take each other's cgroups and registration.
fn copy(dir: &ClusterDir) -> Option<Finding> {
    let registration =
        Registration::read(&Layout::of(dir)).ok()?.filter(|own| own.dir != dir.root())?;
    let original = Record::read(&Layout::of(&ClusterDir::at(&registration.dir).ok()?)).ok()??;
    (original.id == registration.id).then(|| {
        let summary = format!("this directory is a copy of {}", registration.dir.display());
        Finding::fail("local.copied-directory", summary)
            .fix("Use the original, or destroy it first.")
    })
}

fn program() -> String {
    std::env::current_exe().map_or("slipway".to_owned(), |path| path.display().to_string())
}

/// sudo has a PATH of its own, on which `cargo install` puts nothing.
fn with_sudo() -> String {
    format!("Run it as `sudo {} ...`", shell_word(&program()))
}

/// The command that gives the program a profile which confines nothing and allows user namespaces,
/// as Ubuntu does for podman and rootlesskit. Each user's program has a profile of its own.
fn allow_in_apparmor(program: &str, user: u32) -> String {
    // AppArmor reads a path as a pattern, so each byte that could mean something is written in octal.
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    let (name, path) = (format!("slipway-{user}"), String::from_iter(program.bytes().map(escape)));
    let profile = format!("abi <abi/4.0>, profile {name} {path} flags=(unconfined) {{ userns, }}");
    format!(
        "printf '%s\\n' {} | sudo tee /etc/apparmor.d/{name} | sudo apparmor_parser --replace",
        shell_word(&profile)
    )
}

fn directory(dir: &ClusterDir) -> Option<Finding> {
    let filesystem = dir.root().ancestors().find_map(|path| statvfs(path).ok())?;
    filesystem.f_flag.contains(StatVfsMountFlags::NOEXEC).then(|| {
        let summary = format!("{} is on a file system mounted noexec", dir.root().display());
        Finding::fail("local.directory-unusable", summary)
            .fix("Choose another --dir: nodes run their programs from it.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_apparmor_profile_names_one_program_however_it_is_called() {
        let command = allow_in_apparmor("/home/a b/{x,*}'/slipway", 1000);
        let (profile, rest) = command.split_once(" | ").unwrap();
        let printed = std::process::Command::new("sh").args(["-c", profile]).output().unwrap();
        assert_eq!(
            String::from_utf8(printed.stdout).unwrap(),
            "abi <abi/4.0>, profile slipway-1000 /home/a\\040b/\\173x\\054\\052\\175\\047/slipway flags=(unconfined) { userns, }\n"
        );
        assert!(rest.contains("/etc/apparmor.d/slipway-1000") && !command.contains("sysctl"));
    }
}
