//! What 200 annotated functions add to a build, in a generated crate whose dependencies are built.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::figure::{Figure, Sample};
use crate::peers::OURS;
use crate::runner::Scenario;

const FUNCTIONS: u64 = 200;

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario("debug", "dev"), scenario("release", "release")]
}

fn scenario(name: &'static str, profile: &'static str) -> Scenario {
    let about = format!("A {name} build of 200 functions, each with a row type of its own.");
    let mut scenario = Scenario::new(format!("build/{name}"), about).rounds(3).opt_in();
    let shared = Rc::new(OnceCell::new());
    let attribute = r#"#[cache_runtime::cached(ttl = "5m", null_ttl = "1m")]"#;
    for (contender, attribute) in [("uncached", ""), (OURS, attribute)] {
        let shared = Rc::clone(&shared);
        scenario = scenario.with(contender, async move |env| {
            let dir = shared.get_or_try_init(async || prepare(profile)).await?.path();
            let functions = env.pick(FUNCTIONS, 10);
            let start = Instant::now();
            build(dir, profile, &source(functions, attribute))?;
            let time = Figure::time("time", start.elapsed());
            check(&dir.join("target").join(name).join("generated"), functions, time)
        });
    }
    scenario
}

/// Makes the crate and builds its dependencies, at the versions that the benchmark uses.
fn prepare(profile: &str) -> Result<TempDir> {
    let (dir, benches) = (TempDir::new()?, Path::new(env!("CARGO_MANIFEST_DIR")));
    let runtime = benches.with_file_name("cache-runtime");
    let manifest = format!(
        r#"[package]
        name = "generated"
        edition = "2024"
        [workspace]
        [dependencies]
        cache-runtime = {{ path = {runtime:?} }}
        serde = {{ version = "1", features = ["derive"] }}
        tokio = {{ version = "1", features = ["macros", "rt"] }}"#
    );
    fs::write(dir.path().join("Cargo.toml"), manifest)?;
    fs::copy(benches.join("Cargo.lock"), dir.path().join("Cargo.lock"))?;
    fs::create_dir(dir.path().join("src"))?;
    build(dir.path(), profile, "fn main() {}")?;
    Ok(dir)
}

fn source(functions: u64, attribute: &str) -> String {
    let (mut items, mut calls) = (String::new(), String::new());
    for n in 0..functions {
        items += &format!(
            "#[derive(serde::Serialize, serde::Deserialize)]
            struct Row{n} {{ id: u64, name: String, email: String }}
            {attribute}
            async fn find{n}(id: u64) -> std::io::Result<Option<Row{n}>> {{
                Ok(Some(Row{n} {{ id, name: id.to_string(), email: String::new() }}))
            }}\n"
        );
        calls += &format!("Box::pin(async {{ find{n}({n}).await.unwrap().unwrap().id }}),\n");
    }
    format!(
        r#"{items}
        #[tokio::main(flavor = "current_thread")]
        async fn main() {{
            cache_runtime::Cache::memory().install().unwrap();
            let calls: Vec<std::pin::Pin<Box<dyn Future<Output = u64>>>> = vec![{calls}];
            let mut sum = 0;
            for call in calls {{ sum += call.await; }}
            print!("{{sum}}");
        }}"#
    )
}

fn build(dir: &Path, profile: &str, source: &str) -> Result<()> {
    fs::write(dir.join("src/main.rs"), source)?;
    let output = Command::new(env!("CARGO"))
        .args(["build", "--offline", "--quiet", "--target-dir", "target", "--profile", profile])
        .env("CARGO_INCREMENTAL", "0")
        .current_dir(dir)
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn check(program: &Path, functions: u64, time: Figure) -> Result<Sample> {
    let printed = Command::new(program).output()?.stdout;
    ensure!(printed == (0..functions).sum::<u64>().to_string().as_bytes(), "a wrong answer");
    Ok(vec![time, Figure::bytes("binary", fs::metadata(program)?.len())])
}
