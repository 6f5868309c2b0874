//! The errors that `cargo check` gives for mistakes in kernels and launches.
//!
//! `TRYBUILD=overwrite cargo test --test compile_fail` updates them.

#[test]
fn mistakes_are_explained() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
