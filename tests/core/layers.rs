//! Holds the library's imports to the table in `docs/architecture.md`.

use std::fs;
use std::path::Path;

const ARCHITECTURE: &str = include_str!("../../docs/architecture.md");

/// The modules of the table, from the top.
fn table() -> Vec<Vec<&'static str>> {
    let rows = ARCHITECTURE.lines().skip_while(|line| !line.starts_with("| module |")).skip(2);
    let rows = rows.take_while(|line| line.starts_with('|'));
    let modules = rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2));
    modules.map(|module| module.split("::").collect()).collect()
}

/// Each file's module path and its code, without comments.
fn files(dir: &Path, module: &[String], found: &mut Vec<(Vec<String>, String)>) {
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let inner = [module, (name != "mod").then_some(name).as_slice()].concat();
        if path.is_dir() {
            files(&path, &inner, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let code = fs::read_to_string(path).unwrap();
            let lines = code.lines().filter(|line| !line.trim().starts_with("//"));
            found.push((inner, lines.collect::<Vec<_>>().join("\n")));
        }
    }
}

/// What is wrong with the paths in one file.
fn violations(module: &[&str], code: &str) -> Vec<String> {
    let table = table();
    let rank = |path: &[&str]| table.iter().position(|row| path.starts_with(row));
    let Some(own) = rank(module) else { return vec![format!("{module:?} is not in the table")] };
    // A path that names only a layer, as one before a brace does, may reach the top of it.
    let reach =
        |path: &[&str]| rank(path).or_else(|| table.iter().position(|row| row[0] == path[0]));
    let words = code.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
    let wrong = words.filter(|word| {
        let parts: Vec<_> = word.split("::").collect();
        let ups = parts.iter().take_while(|part| **part == "super").count();
        let path = match parts[..] {
            ["redis", _, ..] => {
                return !module.starts_with(&["store"])
                    || module.get(1).is_some_and(|it| *it != "redis");
            }
            ["crate", _, ..] => parts[1..].to_vec(),
            ["super", _, ..] => {
                [&module[..module.len().saturating_sub(ups)], &parts[ups..]].concat()
            }
            _ => return false,
        };
        // The tests in a file import all of it.
        *word != "super::" && reach(&path).is_none_or(|rank| rank < own)
    });
    wrong.map(|path| format!("{} uses {path}", module.join("::"))).collect()
}

#[test]
fn each_module_imports_only_from_those_below_it() {
    let mut all = Vec::new();
    files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("cache-runtime/src"), &[], &mut all);
    // These only list or re-export other modules.
    all.retain(|(module, _)| !["lib", "fuzz", "model", "services"].contains(&&*module.join("::")));
    assert!(all.len() > 50, "the library has moved");
    let wrong = all.iter().flat_map(|(module, code)| {
        violations(&module.iter().map(String::as_str).collect::<Vec<_>>(), code)
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn an_import_that_points_up_is_found_however_it_is_written() {
    for code in [
        "use crate::engine::Engine;",
        "use crate::Cache;",
        "use crate::{engine, store};",
        "use crate::services::{bloom, near};",
        "use super::super::bloom::Filters;",
        "fn read(value: redis::Value) {}",
    ] {
        assert_eq!(violations(&["services", "near", "tracker"], code).len(), 1, "{code}");
    }
    assert_eq!(violations(&["services", "near"], "use crate::store::Client;"), [""; 0]);
}
