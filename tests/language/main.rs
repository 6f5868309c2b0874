//! The meaning of each construct of the language, on the CPU and on a simulated sm_80, or on the
//! one device that `TILE_DEVICE` names.

#![forbid(unsafe_code)]
#![deny(warnings)]

use tile_kernel::prelude::*;

/// Runs one block of a kernel from the input `$x` to an output `$y` of `$len` elements, and gives
/// those. Every device must give the same.
macro_rules! run {
    ($x:ident: $from:ty = $input:expr, $y:ident: [$to:ty; $len:expr], $body:block) => {{
        #[tile_kernel]
        fn kernel($x: &Tensor<$from, 1>, $y: &mut Tensor<$to, 1>) $body

        let input: &[$from] = &$input;
        let mut outputs = crate::devices().into_iter().map(|device| {
            let x = Tensor::from_slice(&device, input, [input.len()]).unwrap();
            let mut y = Tensor::<$to, 1>::zeros(&device, [$len]).unwrap();
            launch!(kernel(&x, &mut y), grid = [1]).unwrap();
            y.to_vec().unwrap()
        });
        let first = outputs.next().unwrap();
        outputs.for_each(|other| assert_eq!(other, first, "the devices disagree"));
        first
    }};
}

mod against_rustc;
mod cases;
mod checks;
mod control;
mod failures;
mod functions;
mod limits;
mod printing;
mod races;
mod structs;
mod values;

fn devices() -> Vec<Device> {
    if std::env::var_os("TILE_DEVICE").is_some_and(|name| !name.is_empty()) {
        return vec![Device::best().unwrap()];
    }
    vec![Device::cpu(), Device::simulated(Target::Sm80, 0).unwrap()]
}

fn vector<T: Element>(data: &[T]) -> Tensor<T, 1> {
    Tensor::from_slice(&Device::cpu(), data, [data.len()]).unwrap()
}

/// An error without its line numbers, which change whenever its file does.
fn drawn(error: &tile_kernel::Error) -> String {
    let text = error.to_string();
    let lines = text.lines().filter(|line| !line.contains("tests/language/"));
    let gutter = |c: char| c.is_ascii_digit() || c == ' ';
    lines.map(|line| format!("{}\n", line.trim_start_matches(gutter))).collect()
}

/// The element at `index`, as a scalar.
#[tile_fn]
fn get<T: Element>(x: &Tensor<T, 1>, index: usize) -> T {
    x.gather([index])
}

#[test]
fn every_page_of_the_manual_with_code_is_a_doctest() {
    let roots =
        concat!(include_str!("../../src/lib.rs"), include_str!("../../crates/tile-ops/src/lib.rs"));
    // The kit runs this with no checkout.
    for page in std::fs::read_dir("docs").into_iter().flatten().map(|page| page.unwrap()) {
        let has_code =
            std::fs::read_to_string(page.path()).is_ok_and(|text| text.contains("```rust"));
        let name = format!("docs/{}", page.file_name().display());
        assert!(!has_code || roots.contains(&name), "add {name} to the list in src/lib.rs");
    }
}
