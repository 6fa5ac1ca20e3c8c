//! The catalog against the manual and the source.

#![allow(clippy::unwrap_used, reason = "this is all test code")]

use std::fs;
use std::path::{Path, PathBuf};

use slipway_diagnose::Catalog;

const INTRODUCTION: &str = "# Findings

`slipway explain ID` prints a finding's fix, its symptoms and example lines. A † marks one that stops `create cluster` and `wait-for` early.
This page is generated from `crates/diagnose/causes/`.
";

fn page(catalog: &Catalog) -> String {
    let (mut ids, mut page, mut last_area) = (catalog.ids(), INTRODUCTION.to_owned(), "");
    ids.sort_by_key(|id| (id.contains('.'), id.clone()));
    let mut harmless = Vec::new();
    for id in &ids {
        let (area, entry) =
            (id.split_once('.').map_or("Any command", |it| it.0), catalog.explain(id).unwrap());
        if entry.fix == "Nothing." {
            harmless.push(format!("`{id}`"));
            continue;
        }
        if std::mem::replace(&mut last_area, area) != area {
            page += &format!("\n## {area}\n\n");
        }
        let mark = if entry.ends_wait { "†" } else { "" };
        page += &format!("- `{id}`{mark}: {}\n", entry.meaning);
    }
    page + &format!("\n## Findings that need no fix\n\n{}.\n", harmless.join(", "))
}

#[test]
fn the_page_of_causes_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/causes.md");
    let page = page(&Catalog::load(&[]).unwrap());
    if std::env::var_os("UPDATE").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run `UPDATE=1 cargo test --test manual`");
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let own = paths.filter(|it| !it.ends_with("tests"));
    own.flat_map(|it| if it.is_dir() { sources(&it) } else { vec![it] })
        .filter(|it| it.extension().is_some_and(|it| it == "rs"))
        .collect()
}

#[test]
fn every_id_that_the_source_spells_out_is_explained() {
    let catalog = Catalog::load(&[]).unwrap();
    let finding = regex::Regex::new(r#"Finding::\w+\(\s*(?:[\w:]+,\s*)?"([a-z.-]+)""#).unwrap();
    let typed = regex::Regex::new(r#"=> "([a-z.-]+)""#).unwrap();
    let typed = typed.captures_iter(include_str!("../../finding/src/id.rs"));
    let mut ids: std::collections::BTreeSet<_> = typed.map(|it| it[1].to_owned()).collect();
    for path in sources(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))) {
        let text = fs::read_to_string(path).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests").next().unwrap();
        ids.extend(finding.captures_iter(product).map(|it| it[1].to_owned()));
    }
    assert!(ids.len() > 100, "{ids:?}");
    ids.retain(|id| catalog.explain(id).is_none());
    assert!(ids.is_empty(), "add these to causes/results.toml: {ids:?}");
}
