//! The instructions in the PTX, its way back to the Rust source, and the user's own text in it.

use std::collections::BTreeSet;
use std::fs;

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::workload::Workload::{self, LayerNorm, Matmul, Softmax, Transpose, VectorAdd};

/// The distinct opcodes that start with `prefix`. There must be some.
#[track_caller]
fn opcodes(workload: Workload, prefix: &str) -> BTreeSet<String> {
    let counters = workload.count();
    let all = counters.instructions().map(|(site, _)| site.opcode.clone());
    let chosen: BTreeSet<_> = all.filter(|opcode| opcode.starts_with(prefix)).collect();
    assert!(!chosen.is_empty(), "{workload:?} has no `{prefix}`");
    chosen
}

#[test]
fn aligned_accesses_are_128_bits_wide() {
    let shape = [64, 1000];
    for workload in [VectorAdd(1000), Softmax([2, 1000]), LayerNorm([2, 1000]), Transpose(shape)] {
        for opcode in ["ld.global", "st.global"].iter().flat_map(|kind| opcodes(workload, kind)) {
            assert!(opcode.contains(".v4.") && opcode.ends_with("32"), "{workload:?}: {opcode}");
        }
    }
}

#[test]
fn reductions_shuffle() {
    for workload in [Softmax([2, 1024]), LayerNorm([2, 1024])] {
        assert_eq!(opcodes(workload, "shfl"), ["shfl.sync.bfly.b32".into()].into());
    }
}

#[test]
fn matmul_copies_asynchronously_into_tensor_cores() {
    let workload = Matmul([128, 64, 128]);
    assert_eq!(opcodes(workload, "cp.async.cg"), ["cp.async.cg.shared.global".into()].into());
    assert!(opcodes(workload, "ldmatrix").iter().all(|opcode| opcode.contains(".x4.")));
    let product = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32";
    assert_eq!(opcodes(workload, "mma"), [product.into()].into());
    assert!(!workload.compile(Target::Sm80).text().contains("ld.global"));
}

/// Asserts that each instruction that starts with `prefix` is placed on a Rust line with `code`.
#[track_caller]
fn assert_comes_from(workload: Workload, prefix: &str, code: &[&str]) {
    let counters = workload.count();
    let sites = counters.instructions().filter(|(site, _)| site.opcode.starts_with(prefix));
    let places = sites.map(|(site, _)| {
        let source = site.source.as_ref().unwrap_or_else(|| panic!("{site} has no `.loc`"));
        let text = fs::read_to_string(&*source.file).unwrap();
        let line = text.lines().nth(source.line as usize - 1).unwrap();
        let found = code.iter().find(|code| line.contains(*code));
        *found.unwrap_or_else(|| panic!("{site} is placed on: {line}"))
    });
    assert_eq!(places.collect::<BTreeSet<_>>(), code.iter().copied().collect());
}

#[test]
fn loc_lines_point_at_the_rust_that_made_each_instruction() {
    let (softmax, matmul) = (Softmax([2, 1024]), Matmul([128, 64, 128]));
    assert_comes_from(softmax, "ld.global", &["x.load("]);
    assert_comes_from(softmax, "shfl", &["max_axis(1)", "sum_axis(1)"]);
    assert_comes_from(softmax, "st.global", &["y.store("]);
    assert_comes_from(matmul, "cp.async.cg", &["a.load("]);
    assert_comes_from(matmul, "mma", &["mma("]);
    assert_comes_from(matmul, "st.global", &["c.store("]);
}

#[tile_kernel]
pub fn größe_倍(données: &mut Tensor<f32, 1>) {
    données.store([0], données.load([0], [4]) * 2.0);
}

#[test]
fn a_name_outside_ascii_stays_text() -> Result<(), Error> {
    let device = Device::simulated(Target::Sm80, 0)?;
    let mut x = Tensor::from_slice(&device, &[1.0, 2.0, 3.0], [3])?;
    let compiled = compile!(größe_倍(&mut x), target = Target::Sm80)?;
    assert!(compiled.text().is_ascii());
    assert_eq!(compiled.entry(), "tile_gr$C3$B6$C3$9Fe_$E5$80$8D");
    launch!(größe_倍(&mut x), grid = [1])?;
    assert_eq!(x.to_vec()?, [2.0, 4.0, 6.0]);
    Ok(())
}
