//! Tuned launches: the fastest of several candidates, found once and then remembered.
//!
//! A candidate is one set of listed values, with its grid. The caller lends a closure that
//! calls the kernel with a given set, and all work on the arguments happens inside that call, while
//! they are borrowed. The choice comes from memory, else from the disk cache, else from a search.

mod agreement;
mod bucket;
mod measure;
mod options;
mod report;
mod search;
mod stored;

use std::fmt::Debug;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::OnceLock;

pub use options::TuneOptions;
pub use report::{Trial, Tuned, Verdict};
use rustc_hash::{FxBuildHasher, FxHasher};
use tile_ir::{Diagnostics, Kernel, Mistake};

use self::bucket::Bucket;
use self::options::Settings;
use self::stored::Stored;
use super::traced::Traced;
use super::{Argument, Call, Constant, KernelCache, Launch, LaunchOptions};
use crate::queue::refuse_in_recording;
use crate::trie::Trie;
use crate::{Error, Schedule};

/// The choices made at one `tune!`. Each has one, in a `static`.
pub struct TuningCache(Trie<(Situation, OnceLock<Choice>)>);

/// What a choice in memory holds for.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Situation {
    /// The address of a candidate's traced form, which stands for the generics and other constants.
    instance: usize,
    /// Hashes of the listed values and schedules, and of the device's name.
    lists: u64,
    device: u64,
    bucket: Bucket,
}

#[derive(Clone, Copy)]
struct Choice {
    candidate: usize,
    schedule: Schedule,
}

impl TuningCache {
    /// An empty cache.
    pub const fn new() -> TuningCache {
        TuningCache(Trie::new())
    }

    /// Launches the best candidate once. `call` calls the kernel with some listed values, and has
    /// the [`Visit`] accept that call.
    pub fn launch<V: Constant + Clone + Debug>(
        &self,
        options: TuneOptions<'_, V>,
        mut call: impl FnMut(V, Visit<'_>) -> Result<(), Error>,
    ) -> Result<Tuned<V>, Error> {
        let TuneOptions { names, values, settings } = &options;
        let mut lists = FxHasher::default();
        (values.len(), &settings.schedules).hash(&mut lists);
        values.iter().for_each(|listed| listed.key().hash(&mut lists));
        let mut job = Job {
            settings,
            label: &|candidate| format!("{names} = {:?}", values[candidate]),
            call: &mut |candidate, visit| call(values[candidate].clone(), visit),
        };
        let (Choice { candidate, schedule }, trials) = self.choose(&mut job, lists.finish())?;
        // SAFETY: the promise of whoever had the visit accept the call.
        job.with(Choice { candidate, schedule }, |launch, _| unsafe { launch.run() })?;
        Ok(Tuned { constants: values[candidate].clone(), schedule, trials })
    }

    /// No lock is held during a search, in which a pool's thread may take up another. Threads that
    /// race each search, and all take the first answer.
    fn choose(&self, job: &mut Job<'_>, lists: u64) -> Result<(Choice, Vec<Trial>), Error> {
        let situation = job.with_first(|launch| Situation {
            instance: std::ptr::from_ref(launch.traced).addr(),
            lists,
            device: FxBuildHasher.hash_one(launch.device.name()),
            bucket: Bucket::of(launch),
        })?;
        let unmade = || (situation.clone(), OnceLock::new());
        let (_, made) = self.0.entry(&situation, |known| known.0 == situation, unmade);
        if let Some(&choice) = made.get() {
            return Ok((choice, Vec::new()));
        }
        refuse_in_recording("tune a kernel")?;
        let stored = Stored::new(job, &situation.bucket)?;
        let (choice, trials) = match stored.get(job) {
            Some(choice) => (choice, Vec::new()),
            None => search::run(job).inspect(|&(choice, _)| stored.put(choice))?,
        };
        Ok((*made.get_or_init(|| choice), trials))
    }
}

impl Default for TuningCache {
    fn default() -> TuningCache {
        TuningCache::new()
    }
}

type Visitor<'a> = dyn FnMut(&'static Traced, &[Argument<'_>]) -> Result<(), Error> + 'a;

/// Something that the tuner wants to do with one candidate's call.
pub struct Visit<'a>(&'a mut Visitor<'a>);

impl Visit<'_> {
    /// Lends the call to the tuner. `cache` is the call's own.
    ///
    /// # Safety
    /// As [`Call::launch`].
    pub unsafe fn accept(
        self,
        cache: &'static KernelCache,
        call: Call<'_, impl Constant, impl FnOnce() -> Result<Kernel, Diagnostics>>,
    ) -> Result<(), Error> {
        let arguments = call.arguments;
        (self.0)(call.traced_in(cache)?, arguments)
    }
}

/// One `tune!`, with the type of its values erased.
struct Job<'a> {
    settings: &'a Settings<'a>,
    label: &'a dyn Fn(usize) -> String,
    call: &'a mut dyn FnMut(usize, Visit<'_>) -> Result<(), Error>,
}

impl Job<'_> {
    /// Each candidate, with the schedule left to the compiler.
    fn candidates(&self) -> impl Iterator<Item = Choice> + use<> {
        let plain = |candidate| Choice { candidate, schedule: Schedule::default() };
        (0..self.settings.grids.len()).map(plain)
    }

    /// Gives `work` the launch of `choice`, and its traced form for keeps.
    fn with<T>(
        &mut self,
        Choice { candidate, schedule }: Choice,
        mut work: impl FnMut(&Launch<'_>, &'static Traced) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let grid = self.settings.grids[candidate];
        let options = LaunchOptions { grid, schedule, ..self.settings.place.clone() };
        let mut outcome = None;
        let mut visitor = |traced: &'static Traced, arguments: &[Argument<'_>]| {
            outcome = Some(work(&Launch::new(traced, arguments, &options)?, traced)?);
            Ok(())
        };
        (self.call)(candidate, Visit(&mut visitor))?;
        Ok(outcome.expect("the visit accepts the call"))
    }

    /// Looks at the launch of the first candidate that can be traced.
    fn with_first<T>(&mut self, look: impl Fn(&Launch<'_>) -> T) -> Result<T, Error> {
        let mut misfit = None;
        for choice in self.candidates() {
            match self.with(choice, |launch, _| Ok(look(launch))) {
                Err(error) if is_misfit(&error) => misfit = misfit.or(Some(error)),
                outcome => return outcome,
            }
        }
        Err(misfit.unwrap_or(Error::NoCandidates))
    }
}

/// Whether it says only that a candidate is past a limit. Any other mistake is the kernel's.
fn is_misfit(error: &Error) -> bool {
    let Error::Compile(mistakes) = error else { return false };
    mistakes.items().iter().all(|item| matches!(item.kind, Mistake::Limit | Mistake::SharedMemory))
}
