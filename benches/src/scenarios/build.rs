//! What 100 cached functions cost to build, in a generated crate whose dependencies are built.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::figure::{Figure, Sample};
use crate::peers::{HAND, OURS};
use crate::runner::{Bound, Scenario};

const FUNCTIONS: u64 = 100;

/// One way to cache the same functions. In `function`, `NAME`, `ROW` and `BODY` are filled in.
struct Style {
    name: &'static str,
    items: &'static str,
    function: &'static str,
    set_up: &'static str,
}

const STYLES: [Style; 2] = [
    Style {
        name: HAND,
        items: include_str!("build/cache_aside.rs"),
        function: r#"async fn NAME(id: u64) -> std::io::Result<Option<ROW>> {
            cache_aside(format!("NAME:{id}"), 300, 60, async { BODY }).await
        }"#,
        set_up: "connect(&url).await",
    },
    Style {
        name: OURS,
        items: "",
        function: r#"#[cache_runtime::cached(ttl = "5m", null_ttl = "1m")]
            async fn NAME(id: u64) -> std::io::Result<Option<ROW>> { BODY }"#,
        set_up: "cache_runtime::Cache::connect(url).await.unwrap().install().unwrap()",
    },
];

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario("debug", "dev"), scenario("release", "release")]
}

fn scenario(name: &'static str, profile: &'static str) -> Scenario {
    let about =
        format!("A {name} build of {FUNCTIONS} functions, each with a row type of its own.");
    let mut scenario = Scenario::new(format!("build/{name}"), about).rounds(3).opt_in();
    let shared = Rc::new(OnceCell::new());
    for style in &STYLES {
        let shared = Rc::clone(&shared);
        scenario = scenario.with(style.name, async move |env| {
            let dir = shared.get_or_try_init(async || prepare(profile)).await?.path();
            let functions = env.pick(FUNCTIONS, 10);
            let start = Instant::now();
            build(dir, profile, &source(functions, style))?;
            let time = Figure::time("time", start.elapsed());
            check(
                &dir.join("target").join(name).join("generated"),
                &env.server.url(),
                functions,
                time,
            )
        });
    }
    scenario.target(Bound::Speedup(1.0))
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
        redis = {{ version = "1", default-features = false, features = ["tokio-comp"] }}
        rmp-serde = "1"
        serde = {{ version = "1", features = ["derive"] }}
        tokio = {{ version = "1", features = ["macros", "rt"] }}"#
    );
    fs::write(dir.path().join("Cargo.toml"), manifest)?;
    fs::copy(benches.join("Cargo.lock"), dir.path().join("Cargo.lock"))?;
    fs::create_dir(dir.path().join("src"))?;
    build(dir.path(), profile, "fn main() {}")?;
    Ok(dir)
}

fn source(functions: u64, Style { items, function, set_up, .. }: &Style) -> String {
    let (mut items, mut calls) = (items.to_string(), String::new());
    for n in 0..functions {
        let function = function
            .replace("BODY", "Ok(Some(ROW { id, name: id.to_string(), email: String::new() }))")
            .replace("NAME", &format!("find{n}"))
            .replace("ROW", &format!("Row{n}"));
        items += &format!(
            "#[derive(serde::Serialize, serde::Deserialize)]
            struct Row{n} {{ id: u64, name: String, email: String }}
            {function}\n"
        );
        calls += &format!("Box::pin(async {{ find{n}({n}).await.unwrap().unwrap().id }}),\n");
    }
    format!(
        r#"{items}
        #[tokio::main(flavor = "current_thread")]
        async fn main() {{
            let url = std::env::args().nth(1).unwrap();
            {set_up};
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

fn check(program: &Path, url: &str, functions: u64, time: Figure) -> Result<Sample> {
    let printed = Command::new(program).arg(url).output()?.stdout;
    ensure!(printed == (0..functions).sum::<u64>().to_string().as_bytes(), "a wrong answer");
    Ok(vec![time, Figure::bytes("binary", fs::metadata(program)?.len())])
}
