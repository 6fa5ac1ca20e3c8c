//! Downloads from a component's own project.

use futures_util::future::try_join_all;
use reqwest::Url;
use slipway_registry::Digest;

use super::http::{Downloader, file_name, parse_url};
use super::{Artifact, Failure, Fetched};
use crate::recipe::{Download, Upstream};

pub(super) async fn fetch(
    http: &Downloader,
    upstream: &Upstream,
    architecture: &str,
) -> Result<Fetched, Failure> {
    let version = upstream.version.clone();
    let downloads =
        upstream.downloads.iter().map(|download| fetch_one(http, download, &version, architecture));
    let artifacts = try_join_all(downloads).await?;
    Ok(Fetched { version, source: "upstream".to_owned(), artifacts })
}

pub(super) async fn fetch_one(
    http: &Downloader,
    download: &Download,
    version: &str,
    architecture: &str,
) -> Result<Artifact, Failure> {
    let expand = |template: &str| expand(template, download, version, architecture);
    let url = expand(&download.url)?;
    let name = file_name(&url);
    let digest = match (download.sha256.get(architecture), &download.checksums) {
        (Some(pinned), _) => Digest::from_hex(pinned).ok(),
        (None, Some(checksums)) => find_checksum(&http.text(&expand(checksums)?).await?, &name),
        (None, None) => None,
    };
    let digest =
        digest.ok_or_else(|| Failure::Unavailable(format!("no hash is known for {name}")))?;
    Ok(Artifact { file: download.file.clone(), ..http.download(&url, digest).await? })
}

/// Every address that [`fetch`] would ask.
pub(super) fn urls(upstream: &Upstream, architecture: &str) -> Result<Vec<Url>, Failure> {
    let mut urls = Vec::new();
    for download in &upstream.downloads {
        let expand = |template: &str| expand(template, download, &upstream.version, architecture);
        urls.push(expand(&download.url)?);
        if !download.sha256.contains_key(architecture) {
            let missing = || Failure::Unavailable("no hash is known".to_owned());
            urls.push(expand(download.checksums.as_ref().ok_or_else(missing)?)?);
        }
    }
    Ok(urls)
}

fn expand(
    template: &str,
    download: &Download,
    version: &str,
    architecture: &str,
) -> Result<Url, Failure> {
    let url = template.replace("{url}", &download.url);
    parse_url(&url.replace("{version}", version).replace("{arch}", architecture))
}

/// Reads a lone hash, or `sha256sum` lines, which may be wrapped in a signature.
fn find_checksum(text: &str, name: &str) -> Option<Digest> {
    Digest::from_hex(text.trim()).ok().or_else(|| {
        text.lines().find_map(|line| {
            let (hash, file) = line.trim().split_once(char::is_whitespace)?;
            let file = crate::files::split(file.trim().trim_start_matches('*')).1;
            Digest::from_hex(hash).ok().filter(|_| file == name)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_publishers_checksum_form_is_read() {
        let (right, wrong) = (Digest::of(b"right"), Digest::of(b"wrong"));
        let (r, w) = (right.hex(), wrong.hex());
        for text in [
            r.to_owned(),
            format!("{r}  runc.amd64\r\n"),
            format!("{w}  runc.amd64.asc\n{r} *dist/runc.amd64\n"),
            format!("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{r}  runc.amd64\n"),
        ] {
            assert_eq!(find_checksum(&text, "runc.amd64").as_ref(), Some(&right), "{text}");
        }
        assert_eq!(find_checksum(&format!("{w}  runc.arm64"), "runc.amd64"), None);
        assert_eq!(find_checksum("<html>Please log in</html>", "runc.amd64"), None);
    }
}
