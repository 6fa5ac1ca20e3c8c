//! Which suites to take packages from, on the machine's own mirrors.

use std::fs;
use std::path::Path;

/// Debian 13: it has etcd 3.5 and containerd 1.7, and Debian 12's keyring verifies it.
const PREFERRED_DEBIAN: &str = "trixie";
const DEBIAN_ALIASES: [&str; 6] =
    ["stable", "oldstable", "oldoldstable", "testing", "unstable", "sid"];

#[derive(Debug)]
pub(super) struct Distribution {
    is_ubuntu: bool,
    codename: String,
}

/// An address, a suite and a pocket such as `-updates`.
type Mirror<'a> = (&'a str, &'a str, &'a str);

/// A suite as the lines of a `sources.list`. They may hold passwords.
pub(super) struct Suite {
    pub(super) name: String,
    /// In Debian's spelling.
    pub(super) architecture: String,
    pub(super) sources: String,
}

impl Distribution {
    pub(super) fn detect() -> Result<Self, String> {
        which::which("apt-get").map_err(|_| "this machine has no apt-get")?;
        let described = fs::read_to_string("/etc/os-release").unwrap_or_default();
        let distribution = Self::parse(&described).ok_or("this machine is not Debian or Ubuntu")?;
        match Path::new(distribution.keyring()).is_file() {
            true => Ok(distribution),
            false => Err(format!("this machine lacks {}", distribution.keyring())),
        }
    }

    /// A derivative, such as Linux Mint, counts as the distribution that it builds on.
    fn parse(os_release: &str) -> Option<Self> {
        let value = |key: &str| {
            let value = os_release.lines().find_map(|l| l.strip_prefix(key)?.strip_prefix('='))?;
            Some(value.trim_matches(['"', '\'']))
        };
        let is = |id| ["ID", "ID_LIKE"].into_iter().filter_map(value).any(|ids| ids.contains(id));
        let codename = ["UBUNTU_CODENAME", "DEBIAN_CODENAME", "VERSION_CODENAME"];
        let codename = codename.into_iter().find_map(value).unwrap_or("sid").to_owned();
        (is("ubuntu") || is("debian")).then_some(Self { is_ubuntu: is("ubuntu"), codename })
    }

    fn keyring(&self) -> &'static str {
        match self.is_ubuntu {
            true => "/usr/share/keyrings/ubuntu-archive-keyring.gpg",
            false => "/usr/share/keyrings/debian-archive-keyring.gpg",
        }
    }

    pub(super) fn is_debian(&self) -> bool {
        !self.is_ubuntu
    }

    /// The suites to try, best first. `configured` has `URI RELEASE COMPONENT` on each line.
    pub(super) fn suites(&self, configured: &str, architecture: &str) -> Vec<Suite> {
        let mirrors = self.mirrors(configured);
        let borrows = !self.is_ubuntu && self.codename != PREFERRED_DEBIAN;
        let names = borrows.then_some(Some(PREFERRED_DEBIAN)).into_iter().chain([None]);
        names.filter_map(|name| self.suite(name, &mirrors, architecture)).collect()
    }

    /// A suite that a recipe names. It has no pockets, since sid lacks them.
    pub(super) fn named_suite(
        &self,
        name: &str,
        configured: &str,
        architecture: &str,
    ) -> Option<Suite> {
        let mut mirrors = self.mirrors(configured);
        mirrors.retain(|(_, _, pocket)| pocket.is_empty());
        self.suite(Some(name), &mirrors, architecture)
    }

    fn mirrors<'a>(&self, configured: &'a str) -> Vec<Mirror<'a>> {
        let mut mirrors = Vec::new();
        for line in configured.lines() {
            let [uri, release, "main"] = *line.split(' ').collect::<Vec<_>>() else { continue };
            let (base, pocket) = release.split_at(release.find('-').unwrap_or(release.len()));
            let own = base == self.codename || (!self.is_ubuntu && DEBIAN_ALIASES.contains(&base));
            if own && ["", "-updates", "-security"].contains(&pocket) && !uri.starts_with("cdrom") {
                mirrors.push((uri, base, pocket));
            }
        }
        // Vendors like to call their suite "stable", so aliases count only for want of better.
        if mirrors.iter().any(|&(_, base, pocket)| base == self.codename && pocket.is_empty()) {
            mirrors.retain(|&(_, base, _)| base == self.codename);
        }
        mirrors
    }

    /// With no name, it is the machine's own. Only the distribution's own key is trusted, which
    /// rules out a vendor's repository that uses the same suite name.
    fn suite(
        &self,
        name: Option<&str>,
        mirrors: &[Mirror<'_>],
        architecture: &str,
    ) -> Option<Suite> {
        let components = if self.is_ubuntu { "main universe" } else { "main" };
        let architecture = if architecture == "ppc64le" { "ppc64el" } else { architecture };
        let options = format!("arch={architecture} target=Packages signed-by={}", self.keyring());
        let line = |(uri, base, pocket): &Mirror<'_>| {
            format!("deb [{options}] {uri} {}{pocket} {components}\n", name.unwrap_or(base))
        };
        let mut lines: Vec<_> = mirrors.iter().map(line).collect();
        lines.sort();
        lines.dedup();
        (!lines.is_empty()).then(|| Suite {
            name: name.unwrap_or(&self.codename).to_owned(),
            architecture: architecture.to_owned(),
            sources: lines.concat(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each suite's lines, without their options.
    fn suites(os_release: &str, configured: &str) -> Vec<Vec<String>> {
        let tail = |line: &str| line.split_once("] ").unwrap().1.to_owned();
        let suites = Distribution::parse(os_release).unwrap().suites(configured, "amd64");
        suites.iter().map(|suite| suite.sources.lines().map(tail).collect()).collect()
    }

    #[test]
    fn debian_12_tries_13_on_its_own_mirrors_first() {
        let configured = "http://a.test/ bookworm main\nhttp://a.test/ bookworm contrib\n\
            http://a.test/ bookworm-backports main\nhttp://s.test/ bookworm-security main\n\
            http://vendor.test/ stable main\nhttp://vendor.test/ bookworm stable\n";
        assert_eq!(
            suites("ID=debian\nVERSION_CODENAME=bookworm\n", configured),
            [
                ["http://a.test/ trixie main", "http://s.test/ trixie-security main"],
                ["http://a.test/ bookworm main", "http://s.test/ bookworm-security main"]
            ]
        );
    }

    #[test]
    fn a_named_suite_comes_from_the_main_mirror_alone() {
        let debian = Distribution::parse("ID=debian\nVERSION_CODENAME=trixie\n").unwrap();
        let configured = "http://a.test/ trixie main\nhttp://s.test/ trixie-security main\n";
        let sources = debian.named_suite("sid", configured, "amd64").unwrap().sources;
        assert_eq!(sources.split_once("] ").unwrap().1, "http://a.test/ sid main\n");
    }

    #[test]
    fn an_ubuntu_derivative_uses_ubuntus_suite_with_universe() {
        let mint = "ID=linuxmint\nID_LIKE=\"ubuntu debian\"\nVERSION_CODENAME=wilma\n\
            UBUNTU_CODENAME=noble\n";
        let configured = "http://mint.test/ wilma main\nhttp://u.test/ noble main\n";
        assert_eq!(suites(mint, configured), [["http://u.test/ noble main universe"]]);
    }

    #[test]
    fn other_distributions_are_not_mistaken_for_debian() {
        assert!(Distribution::parse("ID=fedora\nVERSION_CODENAME=\"\"\n").is_none());
    }
}
