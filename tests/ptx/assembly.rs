//! What `ptxas` and `nvdisasm` say. Without them these tests say that they were skipped, or fail if
//! `TILE_REQUIRE_TOOLS` is 1.

use std::io::{self, Write};
use std::path::Path;

use tile_kernel::prelude::*;

use crate::sass;
use crate::text::größe_倍;
use crate::workload::Workload::{
    self, LayerNorm, Matmul, MatmulTransposed, Softmax, Transpose, VectorAdd,
};

/// Runs `test`, which may write the file that it is given and those beside it.
fn with_tools(test: impl FnOnce(&Path) -> io::Result<()>) {
    let folder = tempfile::tempdir().unwrap();
    let required = std::env::var_os("TILE_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    match test(&folder.path().join("kernel.cubin")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !required => {
            let thread = std::thread::current();
            let notice = format!("SKIPPED {}: {error}\n", thread.name().unwrap_or("a test"));
            // The test harness would hide `eprintln!`.
            io::stderr().write_all(notice.as_bytes()).unwrap();
        }
        outcome => outcome.unwrap_or_else(|error| panic!("{error}")),
    }
}

fn assembles_cleanly(workloads: &[Workload]) {
    with_tools(|cubin| {
        for workload in workloads {
            for &target in Target::ALL {
                let built = sass::assemble(workload.compile(target).text(), target.name(), cubin)?;
                assert!(
                    built.spill_bytes == 0 && built.warnings.is_empty(),
                    "{workload:?} for {target} has {} registers, spills {} bytes and warns of {:?}",
                    built.registers,
                    built.spill_bytes,
                    built.warnings,
                );
            }
        }
        Ok(())
    });
}

#[test]
fn vector_add_assembles_for_every_target() {
    assembles_cleanly(&[VectorAdd(4096), VectorAdd(4001)]);
}

#[test]
fn softmax_assembles_for_every_target() {
    assembles_cleanly(&[Softmax([8, 4096]), Softmax([8, 4001])]);
}

#[test]
fn layer_norm_assembles_for_every_target() {
    assembles_cleanly(&[LayerNorm([8, 4096]), LayerNorm([8, 4001])]);
}

#[test]
fn transpose_assembles_for_every_target() {
    assembles_cleanly(&[Transpose([256, 256]), Transpose([201, 133])]);
}

const ALIGNED: [usize; 3] = [256; 3];
/// Rows are whole vectors, but no size is a multiple of its tile.
const MASKED: [usize; 3] = [208; 3];

#[test]
fn matmul_assembles_for_every_target() {
    assembles_cleanly(&[Matmul(ALIGNED), Matmul(MASKED)]);
}

#[test]
fn matmul_of_odd_sizes_assembles_for_every_target() {
    assembles_cleanly(&[Matmul([201, 133, 255])]);
}

/// The limits are Triton 3.6's for the same tile on sm_80, with four warps.
#[test]
fn the_matmul_loop_is_no_longer_than_tritons() {
    with_tools(|cubin| {
        for (sizes, limit) in [(ALIGNED, 278), (MASKED, 356)] {
            for workload in [Matmul(sizes), MatmulTransposed(sizes)] {
                sass::assemble(workload.compile(Target::Sm80).text(), "sm_80", cubin)?;
                let opcodes = sass::main_loop(cubin)?;
                let (all, products) = (opcodes.len(), sass::count_mma(&opcodes));
                println!("{workload:?}: {all} instructions for {products} HMMA");
                assert!(products > 0 && 128 * all <= limit * products, "{workload:?}: {opcodes:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_name_outside_ascii_assembles() {
    let mut x = Tensor::zeros(&Device::cpu(), [4]).unwrap();
    let compiled = compile!(größe_倍(&mut x), target = Target::Sm80).unwrap();
    with_tools(|cubin| {
        assert_eq!(sass::assemble(compiled.text(), "sm_80", cubin)?.warnings, [""; 0]);
        Ok(())
    });
}
