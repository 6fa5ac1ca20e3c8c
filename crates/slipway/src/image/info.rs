//! `image info`.

use clap::Args;
use indicatif::HumanBytes;
use serde_json::{Value, json};
use slipway_finding::counted;
use slipway_install::{ConfigFile, Failure};
use slipway_registry::oci::Descriptor;
use slipway_registry::{Client, Image, Location};
use slipway_release::{Error, host_architecture};
use slipway_state::ClusterDir;

use crate::args::Cli;
use crate::commands::registries;
use crate::output::Output;
use crate::output::text::columns;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// A pull spec, or oci:PATH[:TAG]
    #[arg(value_name = "REF", value_parser = crate::args::location)]
    image: Location,
    /// Which architecture of a multi-architecture image to describe; by default this machine's, or
    /// else the first
    #[arg(long, value_name = "A", value_parser = crate::args::architecture)]
    arch: Option<String>,
}

pub(super) async fn run(options: &Options, cli: &Cli, output: &Output) -> Result<(), Failure> {
    let pulls = registries(cli).open(&output.quiet().events())?;
    let client =
        Client::new(&pulls.access(ConfigFile::of(&ClusterDir::at(&cli.dir)?).intent().as_ref()))?;
    let name = options.image.to_string();
    let read = async {
        let found = client.open(&options.image).await?;
        Ok((
            found.image(options.arch.as_deref().unwrap_or(host_architecture())).await?,
            found.entries()?,
            found,
        ))
    };
    let (image, entries, found) = read
        .await
        .map_err(|error| Error::Pull { what: format!("{name} cannot be read"), error })?;
    let actual = image.platform().architecture;
    if let Some(expected) = options.arch.clone().filter(|wanted| *wanted != actual) {
        let finding = Error::Architecture { subject: name, actual, expected }.finding();
        let finding = slipway_finding::Finding { id: "image.arch-mismatch".to_owned(), ..finding };
        return Err(Failure::new(
            slipway_install::Stage::Other,
            finding.fix("Without --arch, its platforms are listed."),
        ));
    }
    let list = found.document.is_index().then(|| found.digest().as_str());
    let result = json!({
        "name": name,
        "digest": image.descriptor.digest,
        "listDigest": list.unwrap_or_default(),
        "mediaType": image.descriptor.media_type,
        "manifests": entries,
        "layers": image.manifest.layers,
        "config": image.config,
    });
    output.result(&result, &as_text(&name, &image, list, &entries))
}

fn as_text(name: &str, image: &Image, list: Option<&str>, entries: &[Descriptor]) -> String {
    let (layers, run) = (&image.manifest.layers, &image.config["config"]);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let texts = |list: &Value| list.as_array().into_iter().flatten().map(text).collect::<Vec<_>>();
    let size = layers.iter().fold(0, |sum: u64, layer| sum.saturating_add(layer.size));
    let platform = |entry: &Descriptor| {
        entry.platform.as_ref().map_or("unknown".to_owned(), ToString::to_string)
    };
    let labels = run["Labels"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| format!("{key}={}", text(value)));
    let fields = [
        ("Name:", vec![name.to_owned()]),
        ("Manifest List:", Vec::from_iter(list.map(str::to_owned))),
        (
            "Platforms:",
            entries
                .iter()
                .map(|entry| format!("{:15} {}", platform(entry), entry.digest))
                .collect(),
        ),
        ("Digest:", vec![image.descriptor.digest.to_string()]),
        ("Media Type:", vec![image.descriptor.media_type.clone()]),
        ("Created:", vec![text(&image.config["created"])]),
        (
            "Image Size:",
            vec![format!("{} in {}", HumanBytes(size), counted(layers.len(), "layer"))],
        ),
        (
            "Layers:",
            layers
                .iter()
                .map(|layer| format!("{} {}", layer.digest, HumanBytes(layer.size)))
                .collect(),
        ),
        ("OS:", vec![image.platform().os]),
        ("Arch:", vec![image.platform().architecture]),
        ("Entrypoint:", vec![texts(&run["Entrypoint"]).join(" ")]),
        ("Command:", vec![texts(&run["Cmd"]).join(" ")]),
        ("Working Dir:", vec![text(&run["WorkingDir"])]),
        ("User:", vec![text(&run["User"])]),
        ("Environment:", texts(&run["Env"])),
        ("Labels:", labels.collect()),
    ];
    let rows = fields.into_iter().flat_map(|(label, values)| {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        labels
            .zip(values.into_iter().filter(|value| !value.is_empty()))
            .map(|(label, value)| vec![label.to_owned(), value])
    });
    columns(&rows.collect::<Vec<_>>(), 1)
}
