//! Blocks that really run at once, as the simulator's do not.

use tile_kernel::prelude::*;

use crate::{Outcome, on_vulkan};

const THREADS: usize = 256;

/// Even blocks keep changing `flag`. Odd ones count, in each thread, the times that they see it odd.
#[tile_kernel]
fn watch(flag: &mut Tensor<u32, 1>, counts: &mut Tensor<u32, 2>, #[constant] gathers: bool) {
    let mut count = zeros::<u32>([1, THREADS]);
    for turn in 0..50_000_u32 {
        if block_id(0) % 2 == 0 {
            let _ = flag.atomic_swap([0], turn);
            continue;
        }
        let seen = if gathers { flag.gather([0]) } else { flag.load([0], [1]).reshape([]) };
        if seen % 2 == 1 {
            count += 1;
        }
    }
    counts.store([block_id(0), 0], count);
}

#[test]
fn a_blocks_threads_branch_alike_on_a_value_that_another_is_writing() -> Outcome {
    on_vulkan(|device| {
        let (mut flag, mut counts) =
            (Tensor::zeros(device, [1])?, Tensor::zeros(device, [16, THREADS])?);
        for gathers in [false, true] {
            launch!(watch(&mut flag, &mut counts, gathers), grid = [16], check = false)?;
            for block in counts.to_vec()?.chunks(THREADS) {
                assert!(block.iter().all(|&count| count == block[0]), "{block:?}");
            }
        }
        Ok(())
    })
}
