//! A version that compares by its numbers.

use std::fmt;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch }
    }

    /// Reads `1.34.3`, `v1.34.3` or `1.34`, and ignores a suffix such as `-rc.1` or `+k3s1`.
    pub fn parse(text: &str) -> Option<Self> {
        let numbers = text.strip_prefix('v').unwrap_or(text).split(['-', '+', '~']).next()?;
        let numbers: Option<Vec<u32>> = numbers.split('.').map(|it| it.parse().ok()).collect();
        match numbers?[..] {
            [major, minor] => Some(Self::new(major, minor, 0)),
            [major, minor, patch] => Some(Self::new(major, minor, patch)),
            _ => None,
        }
    }

    /// The major and minor numbers, which compare as `version.series() >= (1, 35)`.
    pub const fn series(self) -> (u32, u32) {
        (self.major, self.minor)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}.{}", self.major, self.minor, self.patch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_and_compared_as_numbers() {
        let read = |text| Version::parse(text).map(|it| it.to_string());
        for text in ["1.37.0", "v1.37.0", "1.37", "1.37.0-rc.1", "1.37.0+ds1"] {
            assert_eq!(read(text).as_deref(), Some("1.37.0"), "{text}");
        }
        for text in ["", "1", "1.", "1.37.0.1", "latest", "1.99999999999.0", "-1.2.3"] {
            assert_eq!(read(text), None, "{text}");
        }
        assert!(Version::parse("1.34.11") > Version::parse("1.34.3"));
        assert!(Version::parse("2.0.0") > Version::parse("1.10.9"));
    }
}
