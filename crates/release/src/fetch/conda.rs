//! Packages from a conda channel. The recipe pins file names and hashes, so nothing is solved.

use std::env;
use std::path::PathBuf;

use futures_util::future::try_join_all;
use reqwest::Url;
use serde::Deserialize;
use slipway_registry::Digest;

use super::http::{Downloader, parse_url};
use super::{Failure, Fetched};
use crate::recipe::Conda;
use crate::{Error, files};

pub(super) async fn fetch(
    http: &Downloader,
    conda: &Conda,
    architecture: &str,
) -> Result<Fetched, Failure> {
    let downloads = downloads(conda, architecture)?;
    let downloads = downloads.iter().map(|(url, digest)| http.download(url, digest.clone()));
    let artifacts = try_join_all(downloads).await?;
    Ok(Fetched { version: conda.version.clone(), source: label(conda), artifacts })
}

pub(super) fn downloads(conda: &Conda, architecture: &str) -> Result<Vec<(Url, Digest)>, Failure> {
    let channel = match conda.channel.contains("://") {
        true => conda.channel.clone(),
        false => format!("{}/{}", channel_alias()?.trim_end_matches('/'), conda.channel),
    };
    let mut downloads = Vec::new();
    for (path, hash) in conda.packages.iter().filter(|(path, _)| runs_on(path, architecture)) {
        let url = parse_url(&format!("{}/{path}", channel.trim_end_matches('/')))?;
        let digest = Digest::from_hex(hash).map_err(Error::from)?;
        downloads.push((url, digest));
    }
    Ok(downloads)
}

/// The channel's name, without the address and credentials that may come before it.
pub(super) fn label(conda: &Conda) -> String {
    let last = files::split(conda.channel.trim_end_matches('/')).1;
    last.rsplit('@').next().unwrap_or_default().to_owned()
}

pub(super) fn suits(conda: &Conda, architecture: &str) -> bool {
    conda.packages.keys().any(|path| runs_on(path, architecture))
}

fn runs_on(package: &str, architecture: &str) -> bool {
    matches!(
        (files::split(package).0, architecture),
        ("noarch", _)
            | ("linux-64", "amd64")
            | ("linux-aarch64", "arm64")
            | ("linux-ppc64le", "ppc64le")
    )
}

/// The server on which channel names are looked up, chosen as conda would.
fn channel_alias() -> Result<String, Error> {
    #[derive(Deserialize)]
    struct Settings {
        channel_alias: Option<String>,
    }
    if let Some(alias) = env::var("CONDA_CHANNEL_ALIAS").ok().filter(|alias| !alias.is_empty()) {
        return Ok(alias);
    }
    let home = env::home_dir().unwrap_or_else(|| "/".into());
    let own = [".condarc", ".conda/.condarc", ".config/conda/.condarc"].map(|name| home.join(name));
    let shared = ["/etc/conda/.condarc", "/etc/conda/condarc"].map(PathBuf::from);
    let named = env::var_os("CONDARC").map(PathBuf::from);
    for path in named.into_iter().chain(own).chain(shared).filter(|path| path.is_file()) {
        let unusable = |problem: String| Error::Setting {
            name: path.display().to_string(),
            problem,
            fix: "Correct the file, or set CONDA_CHANNEL_ALIAS.",
        };
        let bytes = files::read(&path, 1 << 20)?;
        let text = slipway_text::decode(&bytes, slipway_text::Malformed::Replace)
            .map_err(|error| unusable(format!("cannot be read: {error}")))?;
        // The parser's own message could quote a token.
        let settings: Option<Settings> = serde_saphyr::from_str(&text).map_err(|error| {
            let line = error.location().map_or(0, |at| at.line() as usize);
            unusable(slipway_text::yaml_mistake(&text, line))
        })?;
        if let Some(alias) = settings.and_then(|settings| settings.channel_alias) {
            return Ok(alias);
        }
    }
    let defaults = rattler_conda_types::ChannelConfig::default_with_root_dir(PathBuf::new());
    Ok(defaults.channel_alias.into())
}
