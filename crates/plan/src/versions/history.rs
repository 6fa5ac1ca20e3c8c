//! The lists in `data/`. A word such as `1.34:` starts a series, and the words after it say what
//! that series changed: `NAME` or `NAME=VALUE` sets a name, and `-NAME` removes it.

use super::Version;

#[derive(Clone, Copy)]
pub(super) struct History(pub(super) &'static str);

#[derive(Clone, Copy)]
pub(super) struct Change {
    /// The first version of the series that made it.
    pub(super) since: Version,
    pub(super) name: &'static str,
    /// `None` for a removal, and empty for a bare name.
    pub(super) value: Option<&'static str>,
}

impl History {
    /// The changes up to the version's series, oldest first, or `None` if the list lacks that series.
    pub(super) fn until(self, version: Version) -> Option<Vec<Change>> {
        let words =
            self.0.lines().filter(|it| !it.starts_with('#')).flat_map(str::split_whitespace);
        let (mut since, mut changes) = (None, Vec::new());
        for word in words {
            if let Some(series) = word.strip_suffix(':').and_then(Version::parse) {
                if series > version {
                    break;
                }
                since = Some(series);
                continue;
            }
            let (name, value) = match (word.strip_prefix('-'), word.split_once('=')) {
                (Some(name), _) => (name, None),
                (None, Some((name, value))) => (name, Some(value)),
                (None, None) => (word, Some("")),
            };
            changes.push(Change { since: since?, name, value });
        }
        (since?.series() == version.series()).then_some(changes)
    }
}
