//! Witness cases, and the program that replays them.

use std::fs;
use std::path::Path;
use std::process::Command;

use tile_sim::witness::{Buffer, Dtype, Expected, Mismatch};

use crate::harness::module;

const COPY: &str = "ld.global.u32 %r0, [%in4]; st.global.u32 [%out4], %r0;";

/// A case that copies two words, and must leave a third alone.
fn write_case(folder: &Path, target: &str, body: &str) {
    let launch = serde_json::json!({
        "entry": "test", "target": target, "grid": [1, 1, 1], "block": [2, 1, 1],
        "dynamic_shared_bytes": 0,
        "buffers": {
            "x": {"dtype": "i32", "shape": [2], "file": "x.bin"},
            "out": {"dtype": "i32", "shape": [3], "fill_byte": 0, "expected": "out.bin",
                    "atol": 0, "rtol": 0},
        },
        "params": [{"kind": "buffer", "buffer": "x"}, {"kind": "buffer", "buffer": "out"}],
    });
    fs::create_dir(folder).unwrap();
    fs::write(folder.join("launch.json"), launch.to_string()).unwrap();
    fs::write(folder.join("kernel.ptx"), module(body)).unwrap();
    fs::write(folder.join("x.bin"), [5, 6].map(i32::to_le_bytes).concat()).unwrap();
    fs::write(folder.join("out.bin"), [5, 6, 0].map(i32::to_le_bytes).concat()).unwrap();
}

#[track_caller]
fn assert_replay(folder: &Path, options: &[&str], succeeds: bool, says: &str, closes: &str) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tile-sim"));
    let output = command.arg("replay").arg(folder).args(options).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.success(), succeeds, "{text}");
    assert!(text.contains(says), "{text}");
    assert_eq!(text.lines().last(), Some(closes));
}

#[test]
fn cases_are_selected_by_folder_and_target() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    assert_replay(root, &[], false, "", "0 passed, 0 failed");
    write_case(&root.join("copy"), "sm_80", COPY);
    write_case(&root.join("hopper"), "sm_90a", "pmevent 1;");
    let line = "ok   copy: 10 warp instructions, 1 sectors loaded, 1 stored";
    assert_replay(&root.join("copy"), &["--seeds", "3"], true, line, "1 passed, 0 failed");
    assert_replay(root, &["--target", "sm_80"], true, line, "1 passed, 0 failed");
    assert_replay(root, &[], false, "FAIL hopper: PTX line", "1 passed, 1 failed");
    assert_replay(root, &["--target", "sm_86"], false, "", "0 passed, 0 failed");
    assert_replay(&root.join("absent"), &[], false, "absent", "0 passed, 1 failed");
}

#[test]
fn a_wrong_answer_a_violation_or_a_damaged_case_fails() {
    for (extra, damaged, says) in [
        ("st.global.u32 [%out+8], 1;", None, "element 2 is 1, expected 0"),
        ("st.global.u32 [%in4], 9;", None, "buffer `x`: 2 elements are wrong"),
        ("st.global.u32 [%out+12], 1;", None, "seed 0: stray access"),
        ("", Some("x.bin"), "x.bin: 1 bytes are not [2] of I32"),
        ("", Some("launch.json"), "launch.json: EOF"),
    ] {
        let root = tempfile::tempdir().unwrap();
        let case = root.path().join("case");
        write_case(&case, "sm_80", &format!("{COPY} {extra}"));
        damaged.into_iter().for_each(|file| fs::write(case.join(file), "{").unwrap());
        assert_replay(root.path(), &["--target", "sm_80"], false, says, "0 passed, 1 failed");
    }
}

#[test]
fn outputs_are_compared_as_numbers() {
    let output = |dtype, bytes: &[u8]| Buffer {
        dtype,
        shape: Vec::new(),
        initial: Vec::new(),
        expected: Some(Expected { bytes: bytes.to_vec(), atol: 1.0, rtol: 0.25 }),
    };
    for (expected, got, right) in [
        (8.0, 11.0, true),
        (8.0, 11.5, false),
        (8.0, f32::NAN, false),
        (f32::NAN, f32::NAN, true),
        (f32::INFINITY, 1.0, false),
    ] {
        let checked = output(Dtype::F32, &expected.to_le_bytes()).check(&got.to_le_bytes());
        assert_eq!(checked.is_ok(), right, "{got} for {expected}");
    }
    let mismatch = Mismatch::Values { count: 1, first: 0, got: 1.0 / 512.0, expected: -448.0 };
    assert_eq!(output(Dtype::E4m3, &[0xfe]).check(&[0x01]), Err(mismatch));
    assert_eq!(output(Dtype::I8, &[1]).check(&[]), Err(Mismatch::Size { got: 0, expected: 1 }));
}
