//! Buffers, their reuse, and copies to and from them.

use tile_kernel::prelude::*;
use tile_kernel::{Pinned, Queue, raw};

use crate::{Outcome, after_steps, counting, is_child, launch_step, on_vulkan, run_child};

#[test]
fn copies_of_any_length_and_alignment() -> Outcome {
    const STAGE: usize = 4 << 20;
    let mut bytes = vec![0; 3 * STAGE + 8];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    on_vulkan(|device| {
        for len in [1, 3, 255, STAGE - 1, STAGE, STAGE + 1, 2 * STAGE, 3 * STAGE + 5] {
            let x = Tensor::from_slice(device, &bytes[1..=len], [len])?;
            let mut y = Tensor::<u8, 1>::zeros(device, [len + 3])?;
            y.slice_mut([1..len + 1])?.copy_from(&x)?;
            assert!(y.to_vec()? == [&[0], &bytes[1..=len], &[0, 0]].concat(), "{len} bytes");
        }
        Ok(())
    })
}

#[test]
fn pinned_memory_goes_both_ways() -> Outcome {
    on_vulkan(|device| {
        let mut host = Pinned::<u32>::zeros(device, 1000)?;
        let (mut x, mut y) = (Tensor::zeros(device, [1000])?, Tensor::zeros(device, [1000])?);
        host.as_mut_slice()?.copy_from_slice(&counting(1000));
        Queue::new(device)?.scope(|| host.upload(&mut x))?;
        (0..2).try_for_each(|_| launch_step(&x, &mut y))?;
        Queue::new(device)?.scope(|| host.download(&y))?;
        assert_eq!(host.as_slice()?, Vec::from_iter((0..1000).map(|x| 4 * x)));
        Ok(())
    })
}

/// No other test may take the spare, so this has a process to itself.
#[test]
fn a_dropped_tensor_is_reused_behind_its_work() -> Outcome {
    on_vulkan(|device| {
        if !is_child() {
            return run_child(&[]);
        }
        let x = Tensor::from_slice(device, &counting(5000), [5000])?;
        let (mut y, address) = (Tensor::zeros(device, [5000])?, raw::address(&x));
        (0..20).try_for_each(|_| launch_step(&x, &mut y))?;
        drop(x);
        let next = Queue::new(device)?.scope(|| Tensor::<u8, 1>::zeros(device, [19_999]))?;
        assert_eq!(raw::address(&next), address);
        assert_eq!(y.to_vec()?, Vec::from_iter((0..5000).map(|x| after_steps(x, 20))));
        assert_eq!(next.to_vec()?, [0; 19_999]);
        Ok(())
    })
}

#[test]
fn tensors_of_ever_new_sizes_keep_their_contents() -> Outcome {
    on_vulkan(|device| {
        let (mut rng, mut live) = (fastrand::Rng::with_seed(2), Vec::new());
        for turn in 0..300_u32 {
            let len = rng.usize(1..2 << (turn % 16));
            live.push((turn, Tensor::from_slice(device, &vec![turn; len], [len])?));
            if live.len() > 8 {
                let (value, tensor) = live.swap_remove(rng.usize(..8));
                assert!(tensor.to_vec()? == vec![value; tensor.len()], "tensor {value}");
            }
            if turn % 100 == 99 {
                device.trim()?;
            }
        }
        Ok(())
    })
}

#[tile_kernel]
fn mark(x: &mut Tensor<u8, 1>, at: usize) {
    x.store([at], full([64], 7_u8));
}

/// A descriptor need reach no further than 128 MiB.
#[test]
fn a_tensor_longer_than_a_descriptor_range() -> Outcome {
    const LEN: usize = (128 << 20) + 64;
    on_vulkan(|device| {
        let mut x = Tensor::zeros(device, [LEN])?;
        launch!(mark(&mut x, LEN / 64 - 1), grid = [1])?;
        assert_eq!(x.slice([LEN - 65..LEN - 62])?.to_vec()?, [0, 7, 7]);
        Ok(())
    })
}
