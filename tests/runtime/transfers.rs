//! Copies to, from and between devices, and tensors as text.

use tile_kernel::prelude::*;
use tile_kernel::{Error, Pinned};

use crate::{Outcome, assert_error, axpy, on_each_device, vector};

#[test]
fn a_pipeline_of_three_queues_keeps_its_batches_apart() -> Outcome {
    on_each_device(|device| {
        let [up, work, down] = [(); 3].map(|()| Queue::new(device).unwrap());
        let slot = || {
            let [input, output] = [(); 2].map(|()| Pinned::zeros(device, 2).unwrap());
            (input, vector(device, &[0; 2]).unwrap(), vector(device, &[0; 2]).unwrap(), output)
        };
        let mut slots = [slot(), slot()];
        for batch in 0..10 {
            let (input, x, y, output) = &mut slots[batch as usize % 2];
            assert_eq!(output.as_slice()?, [(batch - 2).max(0); 2]);
            input.as_mut_slice()?.fill(batch);
            up.scope(|| input.upload(x))?;
            work.scope(|| axpy(0, x, y))?;
            down.scope(|| output.download(y))?;
        }
        Ok(())
    })
}

#[test]
fn an_upload_does_not_wait_for_the_kernel_on_the_other_buffer() -> Outcome {
    let overlaps = |seed| {
        let device = Device::simulated(Target::Sm80, seed)?;
        let (up, work, host) =
            (Queue::new(&device)?, Queue::new(&device)?, Pinned::zeros(&device, 1)?);
        let [mut a, mut b, mut y] = [(); 3].map(|()| vector(&device, &[0]).unwrap());
        for x in [&mut a, &mut b] {
            up.scope(|| host.upload(x))?;
            work.scope(|| axpy(1, x, &mut y))?;
        }
        let kernel_on_b = work.event()?;
        up.scope(|| host.upload(&mut a))?;
        up.synchronize()?;
        Ok::<_, Error>(!kernel_on_b.is_complete()?)
    };
    assert!((0..32).any(|seed| overlaps(seed).unwrap()));
    Ok(())
}

#[test]
fn pinned_memory_outlives_its_copies() -> Outcome {
    on_each_device(|device| {
        let (mut x, mut host) = (vector(device, &[0; 2])?, Pinned::zeros(device, 3)?);
        host.as_mut_slice()?.copy_from_slice(&[1, 2, 3]);
        host.upload(&mut x)?;
        host.as_mut_slice()?.fill(9);
        host.download(&x)?;
        assert_eq!(host.as_slice()?, [1, 2, 9]);
        host.download(&x)?;
        drop(host);
        assert_eq!(x.to_vec()?, [1, 2]);
        let short = Pinned::zeros(device, 1)?;
        assert_error!(short.upload(&mut x), Error::Copy { .. }, "at least as long");
        assert_error!(
            Pinned::<i32>::zeros(device, usize::MAX),
            Error::TooLarge { .. },
            "too large"
        );
        Ok(())
    })
}

#[test]
fn tensors_and_views_move_between_devices() -> Outcome {
    on_each_device(|device| {
        let (x, other) = (vector(device, &[1, 2, 3])?, Device::simulated(Target::Sm80, 0)?);
        let mut y = vector(device, &[1; 3])?;
        axpy(10, &x, &mut y)?;
        let back = y.to_device(&other)?.flip(0)?.to_device(&Device::cpu())?.to_device(device)?;
        assert_eq!(back.to_device(device)?.to_vec()?, [13, 12, 11]);
        y.slice_mut([1..])?.copy_from_slice(&[7, 8])?;
        assert_error!(y.copy_from_slice(&[0]), Error::DataLength { .. }, "has 1");
        assert_eq!(y.to_vec()?, [11, 7, 8]);
        Ok(())
    })
}

#[test]
fn tensors_print_their_elements() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &[0.5_f32, 1.0, 2.0, 3.0], [2, 2])?;
        assert_eq!(format!("{:.1}", x.flip(1)?), "[[1.0, 0.5],\n [3.0, 2.0]]");
        let debug =
            format!("[[0.5, 1.0],\n [2.0, 3.0]], shape=[2, 2], strides=[2, 1], on {device}");
        assert_eq!(format!("{x:?}"), debug);
        let long = vector(device, &Vec::from_iter(0..600))?;
        assert_eq!(long.to_string(), "[0, 1, 2, 3, 4, ..., 595, 596, 597, 598, 599]");
        Ok(())
    })
}
