//! Recording and replaying, and what a graph may and may not touch.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::{Outcome, assert_error, axpy, gpu, on_each_device, vector};

#[test]
fn a_graph_runs_only_when_replayed_and_sees_new_inputs() -> Outcome {
    on_each_device(|device| {
        let weights = vector(device, &[100, 200])?;
        let buffers = (&weights, vector(device, &[1, 2])?, vector(device, &[0; 2])?);
        let mut graph = Graph::record(device, buffers, |(weights, x, y)| {
            let mut sum = Tensor::zeros(device, [2])?;
            axpy(1, x, &mut sum)?;
            axpy(1, weights, &mut sum)?;
            y.copy_from(&sum)
        })?;
        assert_eq!(graph.buffers().2.to_vec()?, [0; 2]);
        let queue = Queue::new(device)?;
        for input in 1..4 {
            graph.buffers_mut().1.copy_from_slice(&[input, 0])?;
            queue.scope(|| graph.replay())?;
            assert_eq!(graph.buffers().2.to_vec()?, [100 + input, 200]);
        }
        Ok(())
    })
}

#[test]
fn queued_replays_outlive_the_graph_and_its_inputs() -> Outcome {
    on_each_device(|device| {
        let buffers = [vector(device, &[1])?, vector(device, &[0])?];
        let mut graph = Graph::record(device, buffers, |[x, y]| axpy(2, x, y))?;
        for queue in [Queue::new(device)?, Queue::new(device)?, Queue::default_of(device)] {
            queue.scope(|| graph.replay())?;
        }
        let [x, y] = graph.into_buffers();
        drop(x);
        let _nines = vector(device, &[9])?;
        assert_eq!(y.to_vec()?, [7]);
        Graph::record(device, y, |_| Ok(()))?.replay()
    })
}

#[test]
fn a_graph_touches_only_what_it_owns() -> Outcome {
    on_each_device(|device| {
        let (x, mut y) = (vector(device, &[1])?, vector(device, &[2])?);
        let reads = Graph::record(device, &mut y, |y| axpy(1, &x, *y));
        assert_error!(reads, Error::GraphBuffer { .. }, "reads a tensor of 4 bytes");
        let writes = Graph::record(device, &x, |x| axpy(1, x, &mut y));
        assert_error!(writes, Error::GraphBuffer { .. }, "writes");

        let mut graph = Graph::record(device, (&x, y), |(x, y)| axpy(1, x, y))?;
        let taken = std::mem::replace(&mut graph.buffers_mut().1, vector(device, &[0])?);
        assert_error!(graph.replay(), Error::GraphBuffer { .. }, "writes");
        graph.buffers_mut().1 = taken;
        graph.replay()?;
        assert_eq!(graph.buffers().1.to_vec()?, [3]);
        graph.buffers_mut().1 = vector(device, &[0])?;
        assert_error!(graph.replay(), Error::GraphBuffer { .. }, "writes");
        Ok(())
    })
}

#[test]
fn what_cannot_be_replayed_is_refused() -> Outcome {
    let (device, cpu) = (gpu(), Device::cpu());
    let (x, mut y) = (vector(&device, &[1])?, vector(&device, &[2])?);
    let refused = |words, work: &dyn Fn() -> Outcome| {
        assert_error!(Graph::record(&device, &x, |_| work()), Error::Recording { .. }, words);
    };
    refused("the host", &|| x.to_vec().map(drop));
    refused("the host", &|| vector(&device, &[1]).map(drop));
    refused("wait", &|| device.synchronize());
    refused("another device", &|| Tensor::<i32, 1>::zeros(&cpu, [1]).map(drop));
    refused("another graph", &|| Graph::record(&device, &x, |_| Ok(())).map(drop));

    let panics = || Graph::record(&device, &x, |_| std::panic::resume_unwind(Box::new(())));
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    axpy(1, &x, &mut y)?;
    assert_eq!(y.to_vec()?, [3]);
    Ok(())
}

#[test]
fn a_checked_launch_is_checked_in_each_replay_on_what_the_graph_has_made() -> Outcome {
    #[tile_kernel]
    fn share(divisors: &Tensor<i32, 1>, shares: &mut Tensor<i32, 1>, total: (u8, i32)) {
        let d = divisors.load([0], [2]);
        shares.store([0], shares.load([0], [2]) + total.1 / d);
    }
    on_each_device(|device| {
        let [x, shares, done] = [(); 3].map(|()| vector(device, &[0; 2]));
        let ones = vector(device, &[1; 2])?;
        let buffers = (x?, shares?, done?, &ones);
        let mut graph = Graph::record(device, buffers, |(x, shares, done, ones)| {
            let mut divisors = Tensor::zeros(device, [2])?;
            axpy(1, x, &mut divisors)?;
            axpy(1, ones, &mut divisors)?;
            for total in [12, 24] {
                launch!(share(&divisors, shares, (0, total)), grid = [1], check = true)?;
            }
            axpy(1, ones, done)
        })?;
        let queue = Queue::new(device)?;
        for (x, is_sound, shares, done) in [
            ([0, 2], true, [36, 12], 1),
            ([3, -1], false, [36, 12], 1),
            ([1, 3], true, [54, 21], 2),
        ] {
            graph.buffers_mut().0.copy_from_slice(&x)?;
            match queue.scope(|| graph.replay()) {
                outcome if is_sound => outcome?,
                outcome => assert_error!(outcome, Error::Check(_), "divides by zero"),
            }
            assert_eq!(graph.buffers().1.to_vec()?, shares);
            assert_eq!(graph.buffers().2.to_vec()?, [done; 2]);
        }
        Ok(())
    })
}
