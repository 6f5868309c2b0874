//! Has a block's longest sweep fetch the windows of the next, a line for each that it works on.
//!
//! A kernel that reduces touches memory in bursts and computes in between, and the rows of a tile are
//! too short for the processor to see a pattern. One long steady run it follows best by itself.

use smallvec::smallvec;

use super::Compiler;
use super::access::Track;
use super::isa::{LEFT, Word, WordOp};
use super::loops::Cursor;
use super::nest::Nest;
use crate::estimate::Estimate;
use crate::kernels::{MOST_BYTES_AHEAD, PAGE};
use crate::plan::{Axis, Expected, Step, Sweep};

impl<'p> Compiler<'p> {
    /// The windows of these steps that a sweep is to prefetch, each after the place of that sweep.
    pub(super) fn hosts(&self, steps: &'p [Step]) -> Vec<(usize, &'p Expected)> {
        // A product paces the machine's own prefetching.
        if steps.iter().any(|step| matches!(step, Step::Mma(_))) {
            return Vec::new();
        }
        let host = |window: &'p Expected| {
            let axes: Vec<&Axis> = long_axes(window).collect();
            let is_like = |sweep: &Sweep| {
                sweep
                    .shape
                    .iter()
                    .filter(|&&lanes| lanes > 1)
                    .eq(axes.iter().map(|axis| &axis.lanes))
                    && !self.nests(sweep).is_empty()
            };
            let sweeps =
                steps.iter().enumerate().filter(|(_, step)| usual_sweep(step).is_some_and(is_like));
            let (last, access) = (axes.last()?, &window.access);
            let step = self.known(last.stride).usually()?;
            let is_steady = sweeps.clone().count() == 1
                && !steps.iter().any(|step| matches!(step, Step::Routine(_)))
                && (axes.len() == 1 || last.lanes * access.size >= PAGE);
            let (longest, _) =
                sweeps.max_by_key(|(_, step)| Estimate::of(std::slice::from_ref(step)).cycles)?;
            let pays = !is_steady && access.bytes <= MOST_BYTES_AHEAD && (1..=16).contains(&step);
            pays.then_some((longest, window))
        };
        steps
            .iter()
            .filter_map(|step| if let Step::Expect(window) = step { host(window) } else { None })
            .collect()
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
        let mut strides = [window.access.fill; tile_ir::MAX_RANK];
        let axes = (0..sweep.shape.len()).filter(|&axis| sweep.shape[axis] > 1);
        axes.zip(long_axes(window)).for_each(|(axis, own)| strides[axis] = own.stride);
        let step = self
            .known(strides[nest.along])
            .usually()
            .filter(|_| nest.along + 1 == sweep.shape.len())?;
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

/// The sweep of a step, or the form that it takes when its masks are full.
fn usual_sweep(step: &Step) -> Option<&Sweep> {
    match step {
        Step::Sweep(sweep) => Some(sweep),
        Step::If { then, .. } => usual_sweep(then.last()?),
        _ => None,
    }
}
