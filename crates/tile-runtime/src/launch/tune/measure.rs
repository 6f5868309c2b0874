//! Runs one trial on copies of the outputs. Each run starts from the originals' contents, so a
//! kernel that works in place always sees the data that the real launch will.

use std::time::{Duration, Instant};

use super::Verdict;
use super::agreement::Contents;
use crate::device::Buffer;
use crate::launch::Argument;
use crate::launch::Launch;
use crate::launch::copies::{Held, TensorCopy};
use crate::{Device, Error};

/// A trial is timed at least this often, and then until either of the next two is reached.
const LEAST_RUNS: usize = 2;
const MOST_RUNS: usize = 25;
const BUDGET: Duration = Duration::from_millis(20);

/// Zeroed before each run on a GPU. That clears the L2 cache, and keeps the GPU busy until the
/// launch is queued, so the host's time is not counted.
const FLUSH_BYTES: usize = 64 << 20;

/// How fast `launch` is and, if that is `wanted`, what it leaves in each output.
///
/// # Safety
/// As [`Launch::run`].
pub(super) unsafe fn measure(
    launch: &Launch<'_>,
    wanted: bool,
) -> Result<(Verdict, Vec<Contents>), Error> {
    let copies = TensorCopy::of_each(launch.device, launch.arguments, Argument::is_output)?;
    let held: Vec<_> = launch.arguments.iter().map(Held::of).collect();
    let mut arguments: Vec<_> = held.iter().map(Held::argument).collect();
    copies.iter().for_each(|copy| arguments[copy.position] = copy.held.argument());
    let trial = Launch { arguments: &arguments, is_trial: true, ..*launch };
    let fill = || copies.iter().try_for_each(TensorCopy::fill);
    // SAFETY: the caller's promise, and each copy is laid out as its original is.
    let run = || unsafe { trial.run() };

    fill().and_then(|()| run())?;
    let verdict = match simulated_instructions(&trial) {
        Some(count) => Verdict::SimulatedInstructions(count),
        None => Verdict::Time(least_time(launch.device, fill, run)?),
    };
    let contents = |copy: &TensorCopy<'_>| {
        let (element, extents) = (copy.held.element, copy.held.extents.clone());
        Ok(Contents { position: copy.position, element, extents, bytes: copy.read()? })
    };
    Ok((verdict, copies.iter().filter(|_| wanted).map(contents).collect::<Result<_, Error>>()?))
}

/// What a simulated GPU counted in the launch that it was just given.
fn simulated_instructions(launch: &Launch<'_>) -> Option<u64> {
    #[cfg(feature = "sim")]
    if let Some(counters) = launch.device.counters().filter(|_| launch.blocks > 0) {
        return Some(counters.total().warp_instructions);
    }
    launch.device.is_simulated().then_some(0)
}

/// Noise only adds time, so the least is the best guess.
fn least_time(
    device: &Device,
    fill: impl Fn() -> Result<(), Error>,
    run: impl Fn() -> Result<(), Error>,
) -> Result<Duration, Error> {
    let (start, mut least) = (Instant::now(), Duration::MAX);
    for _ in (0..MOST_RUNS).take_while(|&runs| runs < LEAST_RUNS || start.elapsed() < BUDGET) {
        fill()?;
        let _flush = device.gpu().map(|_| Buffer::zeroed(device, FLUSH_BYTES)).transpose()?;
        least = least.min(device.time(&run)?);
    }
    Ok(least)
}
