//! The Vulkan device, on `vulkan:0`. Without one these tests say that they were skipped, or fail if
//! `TILE_REQUIRE_TOOLS` is 1.

#![allow(clippy::single_range_in_vec_init, reason = "a slice of a vector has one range")]

mod code;
mod failures;
mod memory;
mod queues;
mod races;

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::{env, io, thread};

use tile_kernel::Error;
use tile_kernel::prelude::*;

type Outcome = Result<(), Error>;

fn skip(reason: impl std::fmt::Display) -> Outcome {
    assert!(env::var_os("TILE_REQUIRE_TOOLS").is_none_or(|value| value != "1"), "{reason}");
    let notice = format!("SKIPPED {}: {reason}\n", thread::current().name().unwrap_or("a test"));
    // The test harness would hide `eprintln!`.
    io::stderr().write_all(notice.as_bytes()).unwrap();
    Ok(())
}

fn on_vulkan(test: impl FnOnce(&Device) -> Outcome) -> Outcome {
    Device::vulkan(0).map_or_else(skip, |device| test(&device))
}

/// For a test that needs a software driver, or Mesa's settings.
fn on_lavapipe(test: impl FnOnce(&Device) -> Outcome) -> Outcome {
    on_vulkan(|device| match device.name().contains("llvmpipe") {
        true => test(device),
        false => skip(format!("{device} is not lavapipe")),
    })
}

fn is_child() -> bool {
    env::var_os("TILE_TEST_CHILD").is_some()
}

/// Runs this test again in a new process, which has these variables and no `TILE_DEVICE`.
fn run_child(variables: &[(&str, &Path)]) -> Outcome {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env_remove("TILE_DEVICE");
    let output =
        command.env("TILE_TEST_CHILD", "1").envs(variables.iter().copied()).output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(out.contains("ok. 1 passed"), "{out}{err}");
    // The validation layer writes to standard output.
    assert!(!out.contains("Validation"), "{out}");
    assert!(
        output.status.success(),
        "the test passed, but its process ended with {}",
        output.status
    );
    Ok(())
}

#[track_caller]
fn assert_says<T>(result: Result<T, Error>, words: &str) -> Error {
    let error = result.map(drop).unwrap_err();
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
    error
}

/// `y = 3 y + x`, whose result tells the order of its launches.
#[tile_kernel]
fn step(x: &Tensor<u32, 1>, y: &mut Tensor<u32, 1>) {
    let i = block_id(0);
    y.store([i], y.load([i], [64]) * 3 + x.load([i], [64]));
}

fn launch_step(x: &Tensor<u32, 1>, y: &mut Tensor<u32, 1>) -> Outcome {
    launch!(step(x, y), grid = [x.dim(0).div_ceil(64)])
}

/// What `count` steps make of zero.
fn after_steps(x: u32, count: usize) -> u32 {
    (0..count).fold(0, |y: u32, _| y.wrapping_mul(3).wrapping_add(x))
}

fn counting(len: u32) -> Vec<u32> {
    (0..len).collect()
}
