//! A package as `apt-cache show` describes it.

use slipway_registry::Digest;

use crate::contents::is_word;

#[derive(Debug, PartialEq)]
pub(super) struct Package {
    pub(super) name: String,
    pub(super) version: String,
    architecture: String,
    pub(super) size: u64,
    pub(super) digest: Digest,
    /// The first of each set of alternatives.
    pub(super) depends: Vec<String>,
    /// The oldest C library that its programs run with.
    pub(super) oldest_libc: Option<String>,
}

impl Package {
    /// Sorted by name. A package in two lists, such as a suite and its updates, comes once.
    pub(super) fn parse_all(text: &str) -> Vec<Self> {
        let mut packages: Vec<_> = text.split("\n\n").filter_map(Self::parse).collect();
        packages.sort_by(|a, b| a.name.cmp(&b.name));
        packages.dedup_by(|a, b| a.name == b.name);
        packages
    }

    fn parse(stanza: &str) -> Option<Self> {
        let field = |name: &str| {
            stanza.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
        };
        let word = |name| field(name).filter(|v| is_word(v) && !v.contains('/')).map(str::to_owned);
        let lists = ["Pre-Depends", "Depends"].into_iter().filter_map(field);
        let mut relations = lists.flat_map(|list| list.split(',')).map(str::trim);
        let depends = relations.clone().filter_map(|it| it.split([' ', ':', '|', '(']).next());
        let libc = relations.find_map(|it| it.strip_prefix("libc6 (>= ")?.strip_suffix(')'));
        Some(Self {
            name: word("Package")?,
            version: word("Version")?,
            architecture: word("Architecture")?,
            size: field("Size")?.parse().ok()?,
            digest: Digest::from_hex(field("SHA256")?).ok()?,
            depends: depends.map(str::to_owned).collect(),
            oldest_libc: libc.filter(|it| is_word(it)).map(str::to_owned),
        })
    }

    /// `1.7.24` for `1:1.7.24~ds1-6+deb13u1`.
    pub(super) fn upstream_version(&self) -> String {
        let version = self.version.split_once(':').map_or(&*self.version, |(_, rest)| rest);
        version.split(['~', '+', '-']).next().unwrap_or_default().to_owned()
    }

    /// The name that `apt-get download` gives the file.
    pub(super) fn saved_as(&self) -> String {
        format!("{}_{}_{}.deb", self.name, self.version.replace(':', "%3a"), self.architecture)
    }
}

/// Debian names a library's package after it, so nearly all start with `lib`.
pub(super) fn is_library(package: &str) -> bool {
    package.starts_with("lib") || package.starts_with("zlib")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stanza_gives_version_file_name_and_dependencies() {
        let stanza = format!(
            "Package: tool\nVersion: 1:1.7.24~ds1-6+b1\nInstalled-Size: 9\nArchitecture: amd64\n\
             Depends: liba1 (>= 2) | libb1, perl:any\nPre-Depends: libc6 (>= 2.34)\nSize: 5\nSHA256: {}\n",
            Digest::of(b"").hex()
        );
        let packages = Package::parse_all(&format!("{stanza}\n{stanza}\nPackage: no-hash\n"));
        let [package] = packages.as_slice() else { panic!("{packages:?}") };
        assert_eq!(package.upstream_version(), "1.7.24");
        assert_eq!(package.saved_as(), "tool_1%3a1.7.24~ds1-6+b1_amd64.deb");
        assert_eq!(package.depends, ["libc6", "liba1", "perl"]);
        assert_eq!((package.size, package.oldest_libc.as_deref()), (5, Some("2.34")));
    }
}
