//! Has a block's longest sweep fetch the windows of the next, a line for each that it works on.
//!
//! A kernel that reduces touches memory in bursts and computes in between, and the rows of a tile are
//! too short for the processor to see a pattern. One long steady run it follows best by itself.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::Compiler;
use super::access::Track;
use super::isa::{LEFT, Word, WordOp};
use super::loops::Cursor;
use super::nest::Nest;
use crate::estimate::Estimate;
use crate::kernels::{MOST_BYTES_AHEAD, PAGE};
use crate::plan::{Axis, Expected, Step, Sweep};

/// A sweep that fetched more would spend its time on that.
const MOST_GUESTS: usize = 8;

/// The lanes of the axes that have more than one.
type Extents = SmallVec<[usize; 4]>;

/// The longest of the sweeps of one shape.
#[derive(Default)]
struct Host {
    place: usize,
    cycles: u64,
    sweeps: usize,
}

/// Which sweeps prefetch which windows, by their places among some steps.
#[derive(Default)]
pub struct Guests<'p> {
    pub of_sweep: FxHashMap<usize, Vec<&'p Expected>>,
    pub windows: FxHashSet<usize>,
}

impl<'p> Compiler<'p> {
    pub(super) fn guests(&self, steps: &'p [Step]) -> Guests<'p> {
        let mut guests = Guests::default();
        // A product paces the machine's own prefetching.
        if steps.iter().any(|step| matches!(step, Step::Mma(_))) {
            return guests;
        }
        let (hosts, has_routine) =
            (self.hosts(steps), steps.iter().any(|step| matches!(step, Step::Routine(_))));
        for (place, step) in steps.iter().enumerate() {
            let Step::Expect(window) = step else { continue };
            let (extents, access) = (window_extents(window), &window.access);
            let (Some(host), Some(last)) = (hosts.get(&extents), long_axes(window).last()) else {
                continue;
            };
            let is_steady = host.sweeps == 1
                && !has_routine
                && (extents.len() == 1 || last.lanes * access.size >= PAGE);
            let is_close =
                self.known(last.stride).usually().is_some_and(|step| (1..=16).contains(&step));
            let own = guests.of_sweep.entry(host.place).or_default();
            if !is_steady && is_close && access.bytes <= MOST_BYTES_AHEAD && own.len() < MOST_GUESTS
            {
                own.push(window);
                guests.windows.insert(place);
            }
        }
        guests
    }

    fn hosts(&self, steps: &[Step]) -> FxHashMap<Extents, Host> {
        let mut hosts = FxHashMap::<_, Host>::default();
        let can_host = |sweep: &&Sweep| {
            !self.nests(sweep).is_empty() && sweep.reduction.as_ref().is_none_or(|it| !it.is_search)
        };
        for (place, step) in steps.iter().enumerate() {
            let Some(sweep) = usual_sweep(step).filter(can_host) else {
                continue;
            };
            let (host, cycles) = (
                hosts.entry(sweep_extents(sweep)).or_default(),
                Estimate::of(std::slice::from_ref(step)).cycles,
            );
            if cycles >= host.cycles {
                (host.place, host.cycles) = (place, cycles);
            }
            host.sweeps += 1;
        }
        hosts
    }

    /// Sets a window's next address; if that is not wanted, to the present one, which costs the least.
    pub(super) fn guess_next(&mut self, window: &Expected) {
        let [first, previous, next, wanted] =
            [window.access.first, window.previous, window.next, window.wanted]
                .map(|it| self.word(it));
        self.isa.compute(WordOp::Sub, LEFT, first, previous);
        self.isa.set(previous, first);
        self.isa.compute(WordOp::Add, LEFT, LEFT, first);
        self.isa.word(WordOp::Select, true, next, &[wanted, LEFT, first]);
    }

    pub(super) fn prefetch(
        &self,
        sweep: &Sweep,
        nest: &Nest,
        window: &Expected,
        home: Word,
    ) -> Option<(Cursor, Track)> {
        // A host that is a branch may have other sweeps in it.
        if sweep_extents(sweep) != window_extents(window) || nest.along + 1 != sweep.shape.len() {
            return None;
        }
        let last = long_axes(window).last()?.stride;
        let (step, mut strides) = (self.known(last).usually()?, [last; tile_ir::MAX_RANK]);
        let axes = (0..sweep.shape.len()).filter(|&axis| sweep.shape[axis] > 1);
        axes.zip(long_axes(window)).for_each(|(axis, own)| strides[axis] = own.stride);
        let track = Track {
            base: home,
            size: window.access.size,
            step: step as i32,
            offsets: smallvec![0],
        };
        Some((Cursor { address: window.next, strides, home }, track))
    }
}

fn long_axes(window: &Expected) -> impl Iterator<Item = &Axis> {
    window.access.axes.iter().filter(|axis| axis.lanes > 1)
}

fn window_extents(window: &Expected) -> Extents {
    long_axes(window).map(|axis| axis.lanes).collect()
}

fn sweep_extents(sweep: &Sweep) -> Extents {
    sweep.shape.iter().copied().filter(|&lanes| lanes > 1).collect()
}

/// The sweep of a step, or the form that it takes when its masks are full.
fn usual_sweep(step: &Step) -> Option<&Sweep> {
    match step {
        Step::Sweep(sweep) => Some(sweep),
        Step::If { then, .. } => usual_sweep(then.last()?),
        _ => None,
    }
}
