//! Work on several queues computes what it would on one, whatever is dropped meanwhile.

use tile_kernel::prelude::*;
use tile_kernel::{Completion, Error, Event, Pinned};

use crate::{Outcome, Vector, assert_error, axpy, axpy_tiles, gpu, on_each_device, vector};

const _: () = {
    const fn is_shared<T: Send + Sync>() {}
    is_shared::<(Queue, Event, Completion, Pinned<f32>, Graph<Vector>)>();
};

#[tile_kernel]
fn spin_tiles(x: &mut Tensor<i32, 1>, rounds: usize) {
    let mut value = x.load([0], [32]);
    for _ in 0..rounds {
        value = (value ^ (value >> 3)) * 5 + 1;
    }
    x.store([0], value);
}

/// Keeps this thread's queue busy for some milliseconds on hardware. A simulated one waits anyway.
fn delay(device: &Device) -> Outcome {
    let is_hardware = device.driver_version().is_some() && !device.name().contains("Stand-in");
    let rounds = if is_hardware { 1 << 20 } else { 1 };
    launch!(spin_tiles(&mut Tensor::zeros(device, [32])?, rounds), grid = [1])
}

#[test]
fn a_dropped_or_forgotten_input_outlives_its_launch() -> Outcome {
    let ends: [fn(Queue, Vector); 3] = [
        |queue, x| drop((x, queue)),
        |queue, x| drop((queue, x)),
        |queue, x| std::mem::forget((queue, x)),
    ];
    on_each_device(|device| {
        for end in ends {
            let (queue, x, mut y) =
                (Queue::new(device)?, vector(device, &[5, 6])?, vector(device, &[1; 2])?);
            queue.scope(|| delay(device).and_then(|()| axpy(1, &x, &mut y)))?;
            end(queue, x);
            let _nines = vector(device, &[9; 2])?;
            assert_eq!(y.to_vec()?, [6, 7]);
        }
        Ok(())
    })
}

#[test]
fn memory_is_not_reused_while_another_queue_has_yet_to_read_it() -> Outcome {
    on_each_device(|device| {
        let (a, b) = (Queue::new(device)?, Queue::new(device)?);
        let (x, mut y) =
            (a.scope(|| vector(device, &[5, 6]))?, b.scope(|| vector(device, &[0; 2]))?);
        b.scope(|| delay(device))?;
        launch!(axpy_tiles(0, &x, &mut y), grid = [1], queue = &b)?;
        drop(x);
        let _nines = a.scope(|| vector(device, &[9; 2]))?;
        assert_eq!(b.scope(|| y.to_vec())?, [5, 6]);
        Ok(())
    })
}

#[test]
fn random_work_on_random_queues_is_as_if_in_order() -> Outcome {
    let seed = std::cell::Cell::new(0);
    on_each_device(|device| {
        let mut rng = fastrand::Rng::with_seed(seed.replace(seed.get() + 1));
        let mut queues = [Queue::default_of(device), Queue::new(device)?, Queue::new(device)?];
        let mut model = [1, 2, 3, 4];
        let mut tensors = model.map(|value| vector(device, &[value]).unwrap());
        for _ in 0..150 {
            let (from, on) = (rng.usize(..4), rng.usize(..3));
            let to = (from + rng.usize(1..4)) % 4;
            let [x, y] = tensors.get_disjoint_mut([from, to]).unwrap();
            queues[on].clone().scope(|| {
                match rng.u8(..16) {
                    0 => assert_eq!(x.to_vec()?, [model[from]]),
                    1 => queues[on] = Queue::new(device)?,
                    2 | 3 => (*y, model[to]) = (Tensor::zeros(device, [1])?, 0),
                    4 | 5 => y.copy_from(x).map(|()| model[to] = model[from])?,
                    _ => {
                        axpy(3, x, y)?;
                        model[to] = i32::wrapping_mul(model[to], 3).wrapping_add(model[from]);
                    }
                }
                Outcome::Ok(())
            })?;
        }
        assert_eq!(tensors.map(|tensor| tensor.to_vec().unwrap()[0]), model);
        device.synchronize()
    })
}

#[test]
fn a_simulated_queue_runs_ahead_of_another_unless_told_to_wait() -> Outcome {
    let overtakes = |seed, waits| {
        let device = Device::simulated(Target::Sm80, seed)?;
        let (a, b) = (Queue::new(&device)?, Queue::new(&device)?);
        a.scope(|| delay(&device))?;
        let event = a.event()?;
        if waits {
            b.wait(&event)?;
        }
        b.scope(|| delay(&device))?;
        b.synchronize()?;
        Ok::<_, Error>(!event.is_complete()?)
    };
    assert!((0..8).any(|seed| overtakes(seed, false).unwrap()));
    assert!((0..8).all(|seed| !overtakes(seed, true).unwrap()));
    Ok(())
}

#[test]
fn an_event_can_be_awaited_polled_or_abandoned() -> Outcome {
    on_each_device(|device| {
        let queue = Queue::new(device)?;
        let event = || queue.scope(|| delay(device)).and_then(|()| queue.event());
        drop(event()?.into_future());
        let (first, second) = (event()?, event()?);
        pollster::block_on(async { second.await })?;
        assert!(first.is_complete()?);
        Queue::default_of(&Device::cpu()).wait(&first)
    })
}

#[test]
fn a_queue_must_be_on_the_device_of_the_tensors() -> Outcome {
    let (queue, cpu) = (Queue::new(&gpu())?, Device::cpu());
    let (x, mut y) = (vector(&cpu, &[1])?, vector(&cpu, &[2])?);
    let launched = launch!(axpy_tiles(1, &x, &mut y), grid = [1], queue = &queue);
    assert_error!(launched, Error::WrongDevice { .. }, "argument `x` of `axpy_tiles` is on cpu");
    let launched = launch!(axpy_tiles(1, &x, &mut y), grid = [1], queue = &queue, device = &cpu);
    assert_error!(launched, Error::WrongDevice { .. }, "argument `queue`");
    queue.scope(|| axpy(1, &x, &mut y))?;
    assert_eq!(y.to_vec()?, [3]);
    Ok(())
}

#[test]
fn queues_are_limited_in_number_and_reused() -> Outcome {
    let device = Device::simulated(Target::Sm80, 0)?;
    let mut queues = (1..64).map(|_| Queue::new(&device)).collect::<Result<Vec<_>, _>>()?;
    assert_error!(Queue::new(&device), Error::TooManyQueues { .. }, "64 queues");
    queues.pop();
    assert_eq!(Queue::new(&device)?.scope(|| vector(&device, &[7]))?.to_vec()?, [7]);
    Ok(())
}
