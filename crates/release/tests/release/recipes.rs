//! Choosing and reading recipes.

use std::fs;

use serde_json::json;
use slipway_release::{Error, Recipe};
use slipway_testbed::utf16;

use crate::support::assert_fails;

const BUILTIN: &str = include_str!("../../src/recipe/kubernetes.yaml");

fn read(text: impl AsRef<[u8]>) -> Result<Recipe, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    Recipe::from_file(file.path())
}

#[test]
fn an_unknown_version_lists_the_known_ones() {
    for version in ["1.3", "1.32", "1.38.0", "1.34.", "1.34.03", "1.36.9/..", "1.36é", "latest", ""]
    {
        let outcome = Recipe::builtin(Some(version));
        assert_fails(outcome, "release.version-unknown", "one for 1.37, 1.36, 1.35, 1.34, 1.33");
    }
}

#[test]
fn the_way_that_an_editor_saves_a_recipe_changes_nothing() {
    let expected = format!("{:?}", read(BUILTIN).unwrap());
    let windows = format!("\u{feff}{}", BUILTIN.replace('\n', "\r\n"));
    let pasted = BUILTIN.replace(' ', "\u{a0}");
    for text in [BUILTIN.trim_end(), &windows, &pasted, &format!("---\n{BUILTIN}\n\n")] {
        assert_eq!(format!("{:?}", read(text).unwrap()), expected);
    }
    assert_eq!(format!("{:?}", read(utf16(BUILTIN)).unwrap()), expected);
}

#[test]
fn a_mistake_is_named_with_its_place() {
    for (right, wrong, words) in [
        ("format: 1", "format: 2", "it has format 2"),
        ("format: 1", "format: '1'", "it has format \"1\", and this slipway reads 1"),
        ("format: 1", "```yaml\nformat: 1", "remove the Markdown fences"),
        ("  - bin/kube-apiserver", "\t- bin/kube-apiserver", "indent with spaces"),
        ("  files: [bin/runc]", "  fiels: [bin/runc]", "line"),
        ("name: etcd", "name: runc", "components[3] (runc): the name"),
        ("name: etcd", "name: store", "needs a component named etcd"),
        ("[bin/etcd, ", "[", "must include bin/etcd"),
        ("bin/etcd*tl]", "bin/../../x]", "components[1] (etcd): files:"),
        ("[mkfs.ext2,", "[../mkfs.ext2,", "must be a bare file name"),
        ("2026-10-27", "2026-02-30", "is not a date"),
        ("amd64: f6ae8", "amd64: f6ae", "sources[0]: \"f6ae"),
        ("        checksums: \"{url}.sha256\"\n", "", "needs sha256 or checksums"),
        ("url: https://dl", "url: file://dl", "must start with https://"),
        ("[passt]", "[--purge]", "is not a package name"),
        ("[passt]", "[]", "nothing to fetch"),
        ("[passt]", "[passt], suite: \"sid main\"", "is not a suite's name"),
        ("withLibraries: true", "withLibraries: true, suite: sid", "libraries cannot come"),
        ("{cni: .}", "{cin: .}", "paths: \"cin\""),
        ("- apt: {packages: [passt]}", "- paths: {}", "exactly one of"),
    ] {
        // The opening comment quotes some of these too.
        let recipe = &BUILTIN[BUILTIN.find("format: 1").unwrap()..];
        assert!(recipe.contains(right), "{right}");
        assert_fails(read(recipe.replacen(right, wrong, 1)), "release.recipe-invalid", words);
    }
}

#[test]
fn a_recipe_of_the_first_release_keeps_every_source() {
    let recipe = json!(read(include_str!("../../formats/recipe.v1.yaml")).unwrap());
    let sources = recipe["components"][1]["sources"].as_array().unwrap();
    let [upstream, apt, conda] = &sources[..] else { panic!("{sources:?}") };
    assert_eq!(upstream["upstream"]["version"], "3.5.33");
    assert_eq!(apt["apt"]["minimumVersion"], "3.4.16");
    assert_eq!(conda["conda"]["version"], "3.4.16");
}

#[test]
fn what_is_no_recipe_is_refused_without_quoting_it() {
    assert_fails(read(b"f\0o\0"), "release.recipe-invalid", "not text in UTF-8");
    assert_fails(read(""), "release.recipe-invalid", "is not valid");
    assert_fails(read(vec![b'#'; 2 << 20]), "release.file-error", "limit of 1 MiB");
    assert_fails(Recipe::from_file("/dev/zero".as_ref()), "release.file-error", "not a plain file");
    let error = read("format: 1 # hunter2\ncomponents: http://me:hunter2@host/\n").unwrap_err();
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
}
