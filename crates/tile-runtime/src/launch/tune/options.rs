//! What `tune!` takes after the call.

use smallvec::SmallVec;

use crate::{Device, DiskCache, Grid, LaunchOptions, Queue, Schedule};

/// Candidates that a launch lists without the heap.
const INLINE: usize = 16;

/// The candidates and options of a tuned launch. `V` holds one value of each tuned constant.
pub struct TuneOptions<'a, V> {
    pub(super) names: &'static str,
    pub(super) values: SmallVec<[V; INLINE]>,
    pub(super) settings: Settings<'a>,
}

pub(super) struct Settings<'a> {
    /// One for each candidate.
    pub grids: SmallVec<[[u64; 3]; INLINE]>,
    /// The device and the queue.
    pub place: LaunchOptions,
    pub schedules: Option<SmallVec<[Schedule; 4]>>,
    pub compare: bool,
    pub tolerance: Option<f64>,
    /// The outer `None` is the usual cache.
    pub cache: Option<Option<&'a DiskCache>>,
}

impl<'a, V> TuneOptions<'a, V> {
    /// No candidates yet. `names` is how reports write the tuned constants, as in `(bm, bn)`.
    pub fn new(names: &'static str) -> Self {
        let settings = Settings {
            grids: SmallVec::new(),
            place: LaunchOptions::new([0]),
            schedules: None,
            compare: true,
            tolerance: None,
            cache: None,
        };
        TuneOptions { names, values: SmallVec::new(), settings }
    }

    /// Adds a candidate.
    pub fn list(&mut self, values: V, grid: impl Grid) {
        self.values.push(values);
        self.settings.grids.push(grid.extents());
    }

    /// Tries just these schedules, with every candidate. The CPU ignores them.
    pub fn schedules(mut self, schedules: impl IntoIterator<Item = Schedule>) -> Self {
        self.settings.schedules = Some(schedules.into_iter().collect());
        self
    }

    /// Says whether the candidates' results must agree.
    pub fn compare(mut self, compare: bool) -> Self {
        self.settings.compare = compare;
        self
    }

    /// Sets the relative difference up to which floats agree.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.settings.tolerance = Some(tolerance);
        self
    }

    /// Stores the choice in this cache in place of the usual one, or in none.
    pub fn cache(mut self, cache: impl Into<Option<&'a DiskCache>>) -> Self {
        self.settings.cache = Some(cache.into());
        self
    }

    /// As [`LaunchOptions::device`].
    pub fn device(mut self, device: &Device) -> Self {
        self.settings.place = self.settings.place.device(device);
        self
    }

    /// As [`LaunchOptions::queue`]. The search runs there too.
    pub fn queue(mut self, queue: &Queue) -> Self {
        self.settings.place = self.settings.place.queue(queue);
        self
    }
}
