//! What a user waits for: the first build of a crate, and the check after each edit of a kernel.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::kit::checkout;

const KERNELS: usize = 50;
const EDITS: usize = 5;

/// Examples whose `kernel.rs` has one kernel.
const EXAMPLES: [&str; 10] = [
    "attention",
    "cross_entropy",
    "dropout",
    "fft",
    "histogram",
    "layer_norm",
    "matmul",
    "prefix_sum",
    "rope",
    "softmax",
];

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (user, main) = (folder.path(), readme_example()?);
    let dependency = format!("tile-kernel.path = {}", serde_json::to_string(checkout())?);
    let manifest =
        format!("[package]\nname = \"user\"\nedition = \"2024\"\n[dependencies]\n{dependency}\n");
    fs::create_dir(user.join("src"))?;
    fs::write(user.join("Cargo.toml"), manifest)?;
    fs::write(user.join("src/main.rs"), &main)?;
    fs::copy(checkout().join("Cargo.lock"), user.join("Cargo.lock"))?;
    cargo(user, &["fetch"])?;
    let clean = cargo(user, &["build", "--release", "--jobs=2"])?;
    println!(
        "A clean release build of the README's example, in two jobs: {clean:.1} s; the target is 90"
    );

    let example = |name| fs::read_to_string(checkout().join(format!("examples/{name}/kernel.rs")));
    let kernels = EXAMPLES.into_iter().map(example).collect::<Result<Vec<_>, _>>()?;
    let mut modules = String::from("#![allow(dead_code)]\n");
    for (number, kernel) in kernels.iter().cycle().take(KERNELS).enumerate() {
        fs::write(user.join(format!("src/kernel_{number}.rs")), kernel)?;
        modules += &format!("mod kernel_{number};\n");
    }
    fs::write(user.join("src/main.rs"), modules + &main)?;
    cargo(user, &["check"])?;
    let edit = |edit| {
        let line = format!("let _edit = {edit};\n");
        let at = kernels[0].rfind('}').context("a kernel has a body")?;
        fs::write(user.join("src/kernel_0.rs"), [&kernels[0][..at], &line, "}\n"].concat())?;
        cargo(user, &["check"])
    };
    let mut times = (0..EDITS).map(edit).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    let median = times[EDITS / 2];
    println!(
        "`cargo check` after editing one of {KERNELS} kernels: {median:.2} s; the target is 2"
    );
    Ok(())
}

fn readme_example() -> Result<String> {
    let readme = fs::read_to_string(checkout().join("README.md"))?;
    let code = readme.split_once("```rust").and_then(|(_, rest)| rest.split_once("```"));
    Ok(code.context("the README has no example")?.0.into())
}

/// How many seconds cargo took, with the settings that a new user has.
fn cargo(user: &Path, arguments: &[&str]) -> Result<f64> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(arguments).arg("--quiet").current_dir(user);
    cargo.env("CARGO_TARGET_DIR", user.join("target")).env_remove("CARGO_INCREMENTAL");
    let start = Instant::now();
    ensure!(cargo.status()?.success(), "`cargo {}` failed", arguments.join(" "));
    Ok(start.elapsed().as_secs_f64())
}
