//! The objects that a cluster needs for local volumes. The CRDs are made from the types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};
use slipway_config::InstallConfig;
use slipway_plan::AddOn;

use crate::api::{GROUP, Kind, LocalVolumeSetSpec, LocalVolumeSpec, Status};

pub(crate) const DIRECTORIES: &str = "/var/lib/slipway/directories";

pub fn add_ons(config: &InstallConfig) -> Vec<AddOn> {
    let mut documents = Vec::from(Kind::ALL.map(|kind| {
        let definition = definition(kind);
        serde_saphyr::to_string(&definition).unwrap_or_else(|_| format!("{definition}\n"))
    }));
    let directories = config.has_directory_volumes();
    let or_directory =
        directories.then(|| format!(" || object.spec.local.path.startsWith('{DIRECTORIES}/')"));
    let rights = include_str!("../manifests/storage.yaml");
    documents.push(rights.replace("@OR_DIRECTORY@", &or_directory.unwrap_or_default()));
    let mut add_ons =
        vec![AddOn { file: "02-slipway-local-storage.yaml", yaml: documents.join("---\n") }];
    add_ons.extend(directories.then(|| AddOn {
        file: "03-slipway-default-storage.yaml",
        yaml: include_str!("../manifests/directories.yaml").to_owned(),
    }));
    add_ons
}

fn definition(kind: Kind) -> Value {
    let spec = match kind {
        Kind::LocalVolume => schema::<LocalVolumeSpec>(),
        Kind::LocalVolumeSet => schema::<LocalVolumeSetSpec>(),
    };
    let is = |condition: &str| format!(".status.conditions[?(@.type==\"{condition}\")].status");
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{GROUP}", kind.plural())},
        "spec": {
            "group": GROUP,
            "names": {"kind": kind.name(), "plural": kind.plural()},
            "scope": "Namespaced",
            "versions": [{
                "name": kind.version(),
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    {"name": "Volumes", "type": "integer", "jsonPath": ".status.totalProvisionedDeviceCount"},
                    {"name": "Available", "type": "string", "jsonPath": is("Available")},
                    {"name": "Passed-Over", "type": "string", "jsonPath": is("DevicesPassedOver")},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "properties": {"spec": spec, "status": schema::<Status>()},
                }},
            }],
        },
    })
}

fn schema<T: JsonSchema>() -> Schema {
    // The API server would write defaults into the user's object, and keep a null that we cannot read.
    let plain = |schema: &mut Schema| {
        for key in ["default", "nullable", "title", "format"] {
            schema.remove(key);
        }
    };
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.with_transform(RecursiveTransform(plain)).into_generator().into_root_schema_for::<T>()
}
