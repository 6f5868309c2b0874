//! The kit's runner, on the simulator, with a shell script in place of a test binary.

#![cfg(unix)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const MANIFEST: &str = r#"{"commit": "abc", "written": 0, "optimised": true}"#;

fn planted_kit() -> TempDir {
    let kit = tempfile::tempdir().unwrap();
    fs::write(kit.path().join("tile-kit.json"), MANIFEST).unwrap();
    fs::create_dir(kit.path().join("bin")).unwrap();
    let suite = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/planted-suite.sh");
    symlink(suite, kit.path().join("bin/device")).unwrap();
    kit
}

/// Whether the program succeeded, and all that it printed.
fn tile_bench(folder: &Path, device: &str, arguments: &str) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tile-bench"));
    command.args(arguments.split(' ')).current_dir(folder).env("RUST_BACKTRACE", "1");
    let output = command.env("TILE_DEVICE", device).env_remove("OUT").output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn run(kit: &TempDir, arguments: &str) -> (bool, String) {
    tile_bench(kit.path(), "sim:sm_80", &format!("run-kit --kit . {arguments}"))
}

fn report(kit: &TempDir, folder: &str) -> Value {
    serde_json::from_slice(&fs::read(kit.path().join(folder).join("report.json")).unwrap()).unwrap()
}

fn verdicts(kit: &TempDir, folder: &str) -> String {
    let report = report(kit, folder);
    let records = report["records"].as_array().unwrap().iter();
    Vec::from_iter(records.map(|record| record["verdict"].as_str().unwrap())).join(" ")
}

#[test]
fn a_failure_a_crash_and_a_hang_lose_nothing_else() {
    let kit = planted_kit();
    let (passed, text) = run(&kit, "device --timeout 3");
    assert!(!passed);
    assert_eq!(verdicts(&kit, "results"), "passed failed crashed timed_out skipped passed");
    assert!(text.contains("FAILED in device: fails: 1 is not 2"), "{text}");
    assert!(text.contains("CRASHED in device: crashes: signal: 9"), "{text}");
}

#[test]
fn a_failure_is_traced_to_a_feature() {
    let kit = planted_kit();
    let (passed, text) =
        tile_bench(kit.path(), "sim:sm_90a", "run-kit --kit . device --only fails");
    assert!(
        !passed && text.contains("Bisected fails: passes with TILE_WITHOUT=multicast\n"),
        "{text}"
    );
    let record = &report(&kit, "results")["records"][0];
    assert_eq!(record["bisection"]["passes_without"], serde_json::json!(["multicast"]));
}

#[test]
fn a_stage_stops_at_its_budget_and_resumes() {
    let kit = planted_kit();
    let (passed, text) = run(&kit, "device --budget 0 --only passes");
    assert!(!passed && text.contains("NOT REACHED in device: passes, passes_last"), "{text}");
    assert!(!run(&kit, "device --only last").0);
    assert_eq!(verdicts(&kit, "results"), "not_reached passed");
    let (passed, text) = run(&kit, "device --only passes --resume");
    assert!(passed && !text.contains("passes_last"), "{text}");
}

#[test]
fn reports_merge_only_with_their_like() {
    let kit = planted_kit();
    assert!(run(&kit, "device --only last --out one").0);
    assert!(!run(&kit, "device --only fails --out two").0);
    assert!(!tile_bench(kit.path(), "", "merge --out both one/report.json two/report.json").0);
    assert_eq!(verdicts(&kit, "both"), "passed failed");

    let (passed, text) = tile_bench(kit.path(), "cpu", "run-kit --kit . device --out one");
    assert!(!passed && text.contains("from another device, sim:sm_80"), "{text}");
    assert_eq!(verdicts(&kit, "one"), "passed");
}

#[test]
fn a_missing_suite_device_or_match_is_a_failure() {
    let kit = planted_kit();
    assert!(!run(&kit, "device --only nothing").0);
    let (passed, text) = tile_bench(kit.path(), "cuda:99", "run-kit --kit . witnesses");
    assert!(!passed && text.contains("device `cuda:99` is not available"), "{text}");
    assert!(!run(&kit, "fuzz").0);
    assert_eq!(verdicts(&kit, "results"), "failed");
}

#[test]
fn a_rehearsal_has_no_times_and_names_its_missing_peers() {
    let kit = planted_kit();
    let (passed, text) = run(&kit, "memory --only vector_add --python ./no-python");
    assert!(passed && text.contains("Triton missing, PyTorch missing"), "{text}");
    let report = report(&kit, "results");
    assert!(report["warning"].is_string());
    assert!(report["records"][0]["measurements"][0]["seconds"].is_null());
    assert_eq!(report["records"][0]["measurements"][0]["by"], "tile-kernel");
}

/// The table of a made-up GPU's report.
fn table_of(records: &[Value]) -> String {
    table_on("cuda:0 (made up)", records)
}

fn table_on(device: &str, records: &[Value]) -> String {
    let made_up = serde_json::json!({
        "build": serde_json::from_str::<Value>(MANIFEST).unwrap(),
        "machine": {"device": device, "simulated": false, "threads": 1},
        "scale": "gpu",
        "records": records,
    });
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.json"), made_up.to_string()).unwrap();
    tile_bench(folder.path(), "", "merge --out . in.json").1
}

#[test]
fn figures_take_the_best_tiling_and_compare_it_with_the_copy() {
    let record = |name: &str, by: &str, times: &[f64]| {
        let measurements =
            times.iter().map(|s| serde_json::json!({"size": "large", "by": by, "seconds": s}));
        serde_json::json!({
            "stage": "memory", "name": name, "verdict": "passed", "seconds": 1,
            "measurements": Vec::from_iter(measurements),
        })
    };
    let text = table_of(&[
        record("copy/large", "tile-kernel", &[1.0]),
        record("vector_add/large", "tile-kernel", &[3.0, 1.5]),
        record("softmax/large", "tile-kernel", &[1.25]),
        record("softmax/Triton", "Triton", &[2.5, 4.0]),
    ]);
    assert!(text.contains("92% of copy: met at 100.0%"), "{text}");
    assert!(text.contains("92% of copy: MISSED at 80.0%  Triton 2.00, PyTorch not run"), "{text}");
}

#[test]
fn a_vulkan_device_has_its_own_targets() {
    let record = |stage: &str, name: &str, times: &[(&str, f64)]| {
        let times = times
            .iter()
            .map(|(by, s)| serde_json::json!({"size": "large", "by": by, "seconds": s}));
        serde_json::json!({
            "stage": stage, "name": name, "verdict": "passed", "seconds": 1,
            "measurements": Vec::from_iter(times),
        })
    };
    let records = [
        record("memory", "copy/large", &[("tile-kernel", 0.875)]),
        record("memory", "softmax/large", &[("tile-kernel", 1.0)]),
        record("matmul", "matmul_f16/large", &[("tile-kernel", 4.0), ("own sm_80", 3.0)]),
        record("matmul", "matmul_bf16/large", &[("tile-kernel", 4.0)]),
    ];
    let text = table_on("vulkan:0 (made up)", &records);
    for words in ["85% of copy: met at 87.5%", "80% of own sm_80: MISSED at 75.0%", "sm_80 not run"]
    {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn a_margin_needs_every_size() {
    let record = |job: &str, by: &str, times: &[(&str, f64)]| {
        let times =
            times.iter().map(|(size, s)| serde_json::json!({"size": size, "by": by, "seconds": s}));
        serde_json::json!({
            "stage": "gemm", "name": format!("cube/{job}"), "verdict": "passed", "seconds": 1,
            "measurements": Vec::from_iter(times),
        })
    };
    let records = [
        record("cuBLAS", "cuBLAS", &[("4096", 4.0), ("8192", 8.0)]),
        record("4096", "tile-kernel", &[("4096", 1.0)]),
        record("8192", "tile-kernel", &[("8192", 8.0)]),
    ];
    let (part, whole) = (table_of(&records[..2]), table_of(&records));
    assert!(part.contains("1.05 x cuBLAS at every size: not measured\n"), "{part}");
    assert!(whole.contains("every size: MISSED; least 1.00, geometric mean 2.00"), "{whole}");
}

#[test]
fn a_folder_that_is_not_a_kit_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("run.sh"), "mine").unwrap();
    let (passed, text) = tile_bench(folder.path(), "", "kit .");
    assert!(!passed && text.contains("is not a kit"), "{text}");
    assert_eq!(fs::read_to_string(folder.path().join("run.sh")).unwrap(), "mine");
}
