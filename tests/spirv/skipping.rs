//! What a test does without the tool or the device that it needs.

use std::io::{self, Write};

/// Says that this test was skipped, or fails it if `TILE_REQUIRE_TOOLS` is 1.
pub fn skip(reason: impl std::fmt::Display) {
    assert!(std::env::var_os("TILE_REQUIRE_TOOLS").is_none_or(|value| value != "1"), "{reason}");
    let thread = std::thread::current();
    let notice = format!("SKIPPED {}: {reason}\n", thread.name().unwrap_or("a test"));
    // The test harness would hide `eprintln!`.
    io::stderr().write_all(notice.as_bytes()).unwrap();
}
