//! What `ptxas` and `nvdisasm` say.

use tile_kernel::prelude::*;

use crate::sass::{self, with_tools};
use crate::text::größe_倍;
use crate::workload::Workload::{self, *};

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

#[test]
fn attention_and_the_scans_assemble_for_every_target() {
    assembles_cleanly(&[
        DeepAttention(true, 1000),
        PrefixSum([8, 4000]),
        Histogram(4000),
        MatrixVector([512, 128]),
    ]);
}

/// Asserts that each workload's main loop has at most `limit` instructions for so many products.
fn loops_are_within(target: Target, cases: &[(Workload, usize, usize)]) {
    with_tools(|cubin| {
        for &(workload, limit, per) in cases {
            let built = sass::assemble(workload.compile(target).text(), target.name(), cubin)?;
            assert!(built.spill_bytes == 0 && built.warnings.is_empty(), "{workload:?}: {built:?}");
            let opcodes = sass::main_loop(cubin)?;
            let (all, products) = (opcodes.len(), sass::count_mma(&opcodes));
            println!("{workload:?}: {all} instructions for {products} products");
            assert!(products > 0 && per * all <= limit * products, "{workload:?}: {opcodes:?}");
        }
        Ok(())
    });
}

/// The limits are Triton 3.6's for the same tiles and warps.
#[test]
fn loops_on_ampere_are_no_longer_than_tritons() {
    let matmuls = [Matmul, MatmulTransposed]
        .map(|order| [(order(ALIGNED), 278, 128), (order(MASKED), 356, 128)]);
    loops_are_within(Target::Sm80, matmuls.as_flattened());
    let attentions = [1024, 1000].map(|length| {
        [(Attention(true, length), 644, 128), (DeepAttention(true, length), 515, 128)]
    });
    loops_are_within(Target::Sm80, attentions.as_flattened());
}

/// A loop scheduled by hand in Triton's Gluon has 52.
#[test]
fn the_matmul_loop_on_hopper_is_shorter_than_gluons() {
    loops_are_within(
        Target::Sm90a,
        &[(WideMatmul([512; 3]), 36, 4), (WideMatmul([328; 3]), 36, 4)],
    );
}

/// cuTile's has 440, and ours also takes turns and holds its softmax under a product. With
/// no causal mask it releases its slots to a partner block too.
#[test]
fn the_attention_loop_on_hopper_is_shorter_than_cutiles() {
    let attentions = [(1024, 433), (1000, 439)].map(|(length, limit)| {
        [true, false].map(|causal| (WideAttention(causal, length), limit, 16))
    });
    loops_are_within(Target::Sm90a, attentions.as_flattened());
}

/// The limits are Triton 3.6's, for rows that are whole vectors but not whole tiles.
#[test]
fn streaming_kernels_are_no_longer_than_tritons() {
    with_tools(|cubin| {
        let shape = [8, 4000];
        for (workload, limit) in [
            (RoughSoftmax(shape), 290),
            (RoughLayerNorm(shape), 245),
            (PrefixSum(shape), 185),
            (Histogram(4000), 132),
        ] {
            sass::assemble(workload.compile(Target::Sm90a).text(), "sm_90a", cubin)?;
            let length = sass::opcodes(cubin)?.len();
            println!("{workload:?}: {length} instructions");
            assert!(length <= limit, "{workload:?} has {length}");
        }
        Ok(())
    });
}

/// The assembler is free with read-only loads, so check that it leaves them after the wait.
#[test]
fn a_dependent_launch_waits_before_it_touches_memory() {
    with_tools(|cubin| {
        for workload in [VectorAdd(4096), LayerNorm([8, 4001]), WideMatmul([512; 3])] {
            sass::assemble(workload.compile(Target::Sm90a).text(), "sm_90a", cubin)?;
            let stems = ["ACQBULK", "LDG", "STG", "UTMALDG"];
            let mut opcodes = sass::opcodes(cubin)?.into_iter();
            let first = opcodes.find(|opcode| stems.iter().any(|stem| opcode.starts_with(stem)));
            assert_eq!(first.unwrap(), "ACQBULK", "{workload:?}");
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

#[test]
fn prints_and_assertions_assemble_for_every_target() {
    #[tile_kernel]
    fn kernel(x: &Tensor<f16, 1>) {
        let tile = x.load([block_id(0)], [256]);
        println!("{tile} \"größe\"");
        assert!(tile > 0.0, "{tile}");
    }
    let x = Tensor::zeros(&Device::cpu(), [300]).unwrap();
    with_tools(|cubin| {
        for &target in Target::ALL {
            let compiled = compile!(kernel(&x), target).unwrap();
            assert_eq!(sass::assemble(compiled.text(), target.name(), cubin)?.warnings, [""; 0]);
        }
        Ok(())
    });
}
