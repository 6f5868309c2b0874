//! How a time is taken. `peers/protocol.py` takes the peers' in the same way.
//!
//! On a GPU each sample is one launch between two events, queued behind a large copy. The copy
//! empties the L2 cache, and keeps the GPU busy until the host has queued the launch and both
//! events, so the host's time is not counted.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use tile_kernel::{Device, Error, Tensor};
use tile_runtime::raw;

use super::Scale;

#[derive(Clone, Copy, Serialize)]
pub struct Method {
    /// Samples are thrown away for this long, while clocks rise.
    warm_seconds: f64,
    /// Samples are then taken for this long, and until there are `samples`.
    seconds: f64,
    pub samples: usize,
    /// The size of the copy before each sample on a GPU.
    flush_bytes: usize,
    /// Launches in one sample of their cost to the host: too few to fill a GPU's queue.
    batch: u32,
}

pub struct Time {
    pub seconds: f64,
    pub spread: f64,
}

impl Time {
    pub fn of(mut samples: Vec<Duration>) -> Time {
        samples.sort();
        let quartile = |which: usize| samples[samples.len() * which / 4].as_secs_f64();
        Time { seconds: quartile(2), spread: (quartile(3) - quartile(1)) / quartile(2) }
    }
}

impl Method {
    pub fn at(scale: Scale) -> Method {
        let method = |warm_seconds, seconds, samples, flush_bytes, batch| Method {
            warm_seconds,
            seconds,
            samples,
            flush_bytes,
            batch,
        };
        match scale {
            Scale::Gpu | Scale::Cpu => method(0.1, 0.3, 11, 512 << 20, 100),
            Scale::Rehearsal => method(0.0, 0.0, 1, 1024, 2),
        }
    }

    fn repeat(&self, mut sample: impl FnMut() -> Result<Duration>) -> Result<Time> {
        let mut take = |seconds: f64, least: usize| {
            let (start, mut samples) = (Instant::now(), Vec::new());
            while samples.len() < least || start.elapsed().as_secs_f64() < seconds {
                samples.push(sample()?);
            }
            anyhow::Ok(samples)
        };
        take(self.warm_seconds, 0)?;
        take(self.seconds, self.samples).map(Time::of)
    }

    /// How long the device spends on what `work` queues.
    pub fn device_time(
        &self,
        device: &Device,
        mut work: impl FnMut() -> Result<(), Error>,
    ) -> Result<Time> {
        let bytes = device.target().map_or(0, |_| self.flush_bytes);
        let (from, mut to) =
            (Tensor::<u8, 1>::zeros(device, [bytes])?, Tensor::zeros(device, [bytes])?);
        self.repeat(|| Ok(raw::copy(&from, &mut to).and_then(|()| device.time(&mut work))?))
    }

    /// How long the host spends in `work`, without waiting for what it queues.
    pub fn host_time(
        &self,
        device: &Device,
        mut work: impl FnMut() -> Result<(), Error>,
    ) -> Result<Time> {
        self.batch_time(|| Ok(device.synchronize()?), || Ok(work()?))
    }

    /// The same, for work that `wait` waits for.
    pub fn batch_time(
        &self,
        wait: impl Fn() -> Result<()>,
        mut work: impl FnMut() -> Result<()>,
    ) -> Result<Time> {
        self.repeat(|| {
            wait()?;
            let start = Instant::now();
            (0..self.batch).try_for_each(|_| work())?;
            Ok(start.elapsed() / self.batch)
        })
    }
}
