//! The SPIR-V that we write, for devices of every kind: that it is valid, that it leaves nothing
//! undefined, and which instructions it uses. Only `rounding` needs a device.

#[path = "../device/examples.rs"]
mod examples;
#[path = "../fuzz/generate/mod.rs"]
mod generate;
#[path = "../fuzz/tensors.rs"]
#[allow(dead_code, reason = "nothing runs here")]
mod tensors;
#[path = "../ptx/workload.rs"]
#[allow(dead_code, reason = "nothing runs here")]
mod workload;

mod choices;
mod corpus;
mod guards;
mod rounding;
mod validity;

use std::io::{self, Write};

/// Says that this test was skipped, or fails it if `TILE_REQUIRE_TOOLS` is 1.
fn skip(reason: impl std::fmt::Display) {
    assert!(std::env::var_os("TILE_REQUIRE_TOOLS").is_none_or(|value| value != "1"), "{reason}");
    let thread = std::thread::current();
    let notice = format!("SKIPPED {}: {reason}\n", thread.name().unwrap_or("a test"));
    // The test harness would hide `eprintln!`.
    io::stderr().write_all(notice.as_bytes()).unwrap();
}
