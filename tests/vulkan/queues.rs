//! The order of work: within batches and across them, between queues and threads, and in graphs.

use std::thread;
use std::time::Duration;

use tile_kernel::prelude::*;
use tile_kernel::{Graph, Queue};

use crate::{Outcome, after_steps, counting, launch_step, on_vulkan};

fn pair(device: &Device) -> Result<(Tensor<u32, 1>, Tensor<u32, 1>), tile_kernel::Error> {
    Ok((Tensor::from_slice(device, &counting(200), [200])?, Tensor::zeros(device, [200])?))
}

#[track_caller]
fn assert_steps(y: &Tensor<u32, 1>, count: usize) -> Outcome {
    assert_eq!(y.to_vec()?, Vec::from_iter((0..200).map(|x| after_steps(x, count))));
    Ok(())
}

#[test]
fn launches_keep_their_order_across_batches() -> Outcome {
    on_vulkan(|device| {
        let (x, mut y) = pair(device)?;
        (0..1000).try_for_each(|_| launch_step(&x, &mut y))?;
        assert_steps(&y, 1000)
    })
}

/// The validation layer sees what copies touch, though not what kernels do.
#[test]
fn a_tensor_passes_between_queues() -> Outcome {
    on_vulkan(|device| {
        let ((x, mut y), (_, mut other)) = (pair(device)?, pair(device)?);
        let queues = [Queue::new(device)?, Queue::new(device)?, Queue::default_of(device)];
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..50 {
            queues[rng.usize(..3)].scope(|| launch_step(&x, &mut y))?;
            queues[rng.usize(..3)].scope(|| other.copy_from(&y))?;
            queues[rng.usize(..3)].scope(|| y.copy_from(&x))?;
            queues[rng.usize(..3)].scope(|| y.copy_from(&other))?;
        }
        assert_steps(&y, 50)
    })
}

#[test]
fn threads_share_a_device() -> Outcome {
    on_vulkan(|device| {
        let work = || {
            Queue::new(device)?.scope(|| {
                (0..10).try_for_each(|count| {
                    let (x, mut y) = pair(device)?;
                    (0..count).try_for_each(|_| launch_step(&x, &mut y))?;
                    assert_steps(&y, count)
                })
            })
        };
        thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(work)).into_iter().try_for_each(|it| it.join().unwrap())
        })
    })
}

#[test]
fn an_event_is_reached_by_polling_and_holds_back_the_cpu() -> Outcome {
    on_vulkan(|device| {
        let ((x, mut y), queue) = (pair(device)?, Queue::new(device)?);
        queue.scope(|| launch_step(&x, &mut y))?;
        let event = queue.event()?;
        while !event.is_complete()? {
            thread::yield_now();
        }
        queue.scope(|| launch_step(&x, &mut y))?;
        let event = queue.event()?;
        Queue::new(&Device::cpu())?.wait(&event)?;
        assert!(event.is_complete()?);
        assert_steps(&y, 2)
    })
}

#[test]
fn timestamps_span_what_lies_between_them() -> Outcome {
    on_vulkan(|device| {
        let pause = Duration::from_millis(5);
        for _ in 0..3 {
            let start = std::time::Instant::now();
            let time = device.time(|| {
                device.synchronize()?;
                thread::sleep(pause);
                Ok(())
            })?;
            assert!((pause..=start.elapsed()).contains(&time), "{time:?}");
        }
        Ok(())
    })
}

#[test]
fn a_graph_replays_and_may_be_dropped_while_queued() -> Outcome {
    on_vulkan(|device| {
        let mut graph = Graph::record(device, pair(device)?, |(x, y)| {
            let mut copy = Tensor::zeros(device, [200])?;
            launch_step(x, &mut copy)?;
            launch_step(&copy, y)?;
            copy.copy_from(y)?;
            launch_step(x, &mut copy)?;
            y.copy_from(&copy)
        })?;
        assert_steps(&graph.buffers().1, 0)?;
        (0..300).try_for_each(|_| graph.replay())?;
        let (_, y) = graph.into_buffers();
        device.trim()?;
        assert_steps(&y, 600)?;
        Graph::record(device, [y], |_| Ok(()))?.replay()?;
        device.synchronize()
    })
}
