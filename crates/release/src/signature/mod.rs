//! Whether a trusted key vouches for a release.

mod keys;
pub(crate) mod stores;

use std::io::Read;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use slipway_finding::{Finding, Id, printable};
use slipway_net::Route;
use slipway_registry::{Digest, LayerCache};
use slipway_text::{Malformed, decode};

use self::keys::Keys;
use crate::{Error, Payload, files};

const MAX_FILE_BYTES: u64 = 1 << 20;
const RED_HAT: &str = include_str!("red-hat.asc");

/// The keys to trust, and signatures that the user has at hand.
#[derive(Debug)]
pub struct Verifier {
    keys: Keys,
    given: Vec<(String, Vec<u8>)>,
}

impl Verifier {
    /// Red Hat's release key is always trusted. A signature's file may also be the ConfigMap that
    /// `oc adm release mirror` and oc-mirror write.
    pub fn new(key_files: &[PathBuf], signature_files: &[PathBuf]) -> Result<Self, Error> {
        let mut keys = Keys::default();
        let unusable = |name: String| {
            |problem| Error::Setting { name, problem, fix: "Give what `gpg --export` writes." }
        };
        keys.add(RED_HAT.as_bytes()).map_err(unusable("the built-in key".into()))?;
        for path in key_files {
            keys.add(&read_text_or_binary(path)?).map_err(unusable(path.display().to_string()))?;
        }
        let mut given = Vec::new();
        for path in signature_files {
            let bytes = read_text_or_binary(path)?;
            let map: Value = serde_saphyr::from_slice(&bytes).unwrap_or_default();
            let held = map["binaryData"].as_object().map(|all| {
                all.values().filter_map(|it| STANDARD.decode(it.as_str()?).ok()).collect()
            });
            given.extend(
                held.unwrap_or(vec![bytes]).into_iter().map(|it| (path.display().to_string(), it)),
            );
        }
        Ok(Self { keys, given })
    }

    /// Looks among the given signatures, then beside the release, and only then in the stores that
    /// it names. Gives a `pass`, or a `fail`.
    pub async fn verify(&self, payload: &Payload, route: &Route, cache: &LayerCache) -> Finding {
        let (digest, version) = (payload.found.digest(), &payload.version);
        let mut doubts = Vec::new();
        let mut judge = |source: &str, found: Result<Vec<Vec<u8>>, String>| {
            let mut verdicts: Vec<_> = match found {
                Ok(signatures) => signatures.iter().map(|it| self.signer(it, digest)).collect(),
                Err(problem) => vec![Err(problem)],
            };
            verdicts.sort();
            match verdicts.into_iter().next() {
                Some(Ok(signer)) => return Some(signer),
                verdict => doubts.push((
                    source.to_owned(),
                    verdict.and_then(Result::err).unwrap_or("it has no signature".into()),
                )),
            }
            None
        };
        let signer = async {
            if let Some(signer) =
                self.given.iter().find_map(|(file, it)| judge(file, Ok(vec![it.clone()])))
            {
                return Some(signer);
            }
            if let Some(signer) =
                judge(&payload.found.repository.to_string(), beside(payload, cache).await)
            {
                return Some(signer);
            }
            for (store, found) in stores::ask(payload, route).await {
                if let Some(signer) = judge(&store, found) {
                    return Some(signer);
                }
            }
            None
        };
        if let Some(signer) = signer.await {
            return Finding::pass(
                "release.signed",
                format!("the release {version} is signed by {signer}"),
            )
            .subject(digest.as_str());
        }
        let finding = Finding::fail(
            Id::ReleaseUnsigned,
            format!("no trusted signature vouches for the release {version}"),
        );
        let fix = "Use a signed release, or give --signature or --signing-key. For a nightly, OKD or a release \
                   of your own that you trust, pass --skip-check release.unsigned.";
        doubts.iter().fold(finding.fix(fix).subject(digest.as_str()), |finding, (source, doubt)| {
            finding.evidence(printable(source), None, printable(doubt))
        })
    }

    /// The name in the claim is not compared: a mirror has another, and the digest covers all.
    fn signer(&self, signature: &[u8], digest: &Digest) -> Result<String, String> {
        let (signer, claim) = self.keys.open(signature)?;
        let claim: Value = serde_json::from_slice(&claim).unwrap_or_default();
        let critical = &claim["critical"];
        match critical["image"]["docker-manifest-digest"].as_str() {
            _ if critical["type"] != "atomic container signature" => {
                Err("its signature is not an image signature".into())
            }
            Some(signed) if signed == digest.as_str() => Ok(signer),
            signed => Err(format!(
                "its signature, by {signer}, is for another image: {:.80}",
                signed.unwrap_or_default()
            )),
        }
    }
}

/// Keys and signatures each have a binary form and a text form, and the text is returned as UTF-8.
fn read_text_or_binary(path: &Path) -> Result<Vec<u8>, Error> {
    let bytes = files::read(path, MAX_FILE_BYTES)?;
    let text = decode(&bytes, Malformed::Refuse).map(|text| text.into_owned().into_bytes());
    Ok(text.unwrap_or(bytes))
}

/// Those that `release mirror` put there.
async fn beside(payload: &Payload, cache: &LayerCache) -> Result<Vec<Vec<u8>>, String> {
    let read = async {
        let mut signatures = Vec::new();
        let Some(found) =
            payload.found.repository.look_for(&stores::tag(payload.found.digest())).await?
        else {
            return Ok(signatures);
        };
        let image = found.image("").await?;
        let small: Vec<_> = image
            .manifest
            .layers
            .iter()
            .filter(|it| it.size <= MAX_FILE_BYTES)
            .take(1)
            .cloned()
            .collect();
        cache.pull(&image, &small, &slipway_finding::Events::discard()).await?.walk(
            "",
            &mut |_, _, content| {
                let mut signature = Vec::new();
                content.take(stores::MAX_BYTES as u64).read_to_end(&mut signature)?;
                signatures.extend((signatures.len() < stores::MAX_SIGNATURES).then_some(signature));
                Ok(())
            },
        )?;
        Ok::<_, slipway_registry::PullError>(signatures)
    };
    read.await.map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_key_is_red_hats_release_key_2() {
        let verifier = Verifier::new(&[], &[]).unwrap();
        assert_eq!(verifier.keys.fingerprints(), ["567E347AD0044ADE55BA8A5F199E2F91FD431D51"]);
    }
}
