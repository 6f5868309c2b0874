//! The loops of a sweep: one for each outer axis, and those along a row.

use tile_ir::MAX_RANK;

use super::isa::{COLUMN, Jump, LEFT, PART, Test, Word, WordOp};
use super::nest::Nest;
use super::row::{Block, Row, Tracks};
use super::runs::{Runs, Source};
use super::{Compiler, ZERO, allocate};
use crate::plan::{Reg, Sweep};

/// Longer rows gain too little from being run together.
const SHORT_ROW: usize = 256;

/// An address that moves with a sweep's loops.
pub struct Cursor {
    /// Where it starts.
    pub address: Reg,
    pub strides: [Reg; MAX_RANK],
    /// Where the code of a row finds it.
    pub home: Word,
}

impl Compiler<'_> {
    /// Emits a sweep, if it can. Returns the jumps that are taken if its strides are not those assumed.
    pub(super) fn sweep(&mut self, sweep: &Sweep) -> Option<Vec<Jump>> {
        self.nests(sweep).iter().find_map(|nest| {
            let mark = self.spills.mark();
            let guards = self.nest(sweep, nest);
            self.spills.release(mark);
            guards
        })
    }

    fn nest(&mut self, sweep: &Sweep, nest: &Nest) -> Option<Vec<Jump>> {
        let mut locals = 3..self.isa.sizes().locals;
        let (mut cursors, mut ports, mut prefetched) = (Vec::new(), Vec::new(), Vec::new());
        for port in &sweep.ports {
            let home = locals.next().map_or_else(|| self.spill(), Word::Local);
            ports.push(self.track(sweep, nest, port, home)?);
            cursors.push(Cursor { address: port.address, strides: port.strides, home });
        }
        for window in self.ahead.clone() {
            let home = locals.next().map_or_else(|| self.spill(), Word::Local);
            if let Some((cursor, track)) = self.prefetch(sweep, nest, window, home) {
                cursors.push(cursor);
                prefetched.push(track);
            }
        }
        let last = &sweep.ports[sweep.ports.len() - 1];
        let is_shared = |&axis: &usize| self.word(last.strides[axis]) == ZERO;
        let tracks = Tracks {
            sweep,
            ports,
            prefetched,
            unit: nest.unit(sweep),
            units: sweep.shape[nest.along],
            rows_share_totals: nest.outer(sweep).iter().any(is_shared),
        };
        let room = self.spill();
        let runs = self.runs(&tracks, room);
        let row = self.row(&tracks, runs.as_ref())?;

        let mut assumed: Vec<_> =
            sweep.ports.iter().flat_map(|port| self.assumed(nest, port)).collect();
        assumed.retain(|&(stride, _)| self.known(stride).always().is_none());
        assumed.sort_unstable_by_key(|&(stride, bits)| (stride.0, bits));
        assumed.dedup();
        let guard = |(stride, bits)| {
            self.isa.jump_if(Test::Unequal, Word::Register(stride), Word::Constant(bits))
        };
        let guards = assumed.into_iter().map(guard).collect();

        let mut outer: Vec<_> =
            nest.outer(sweep).iter().map(|&axis| (axis, self.word(sweep.extents[axis]))).collect();
        let mut units = self.word(sweep.extents[nest.along]);
        if let Some((axis, rows)) = outer.last_mut()
            && self.may_join_rows(&tracks, &row, *axis)
        {
            [*rows, units] = self.join_rows(&tracks, *axis, *rows, units);
        }
        let starts: Vec<Word> = cursors.iter().map(|cursor| self.word(cursor.address)).collect();
        self.loops(&outer, &cursors, &starts, &mut |compiler| {
            compiler.along_row(&tracks, &row, units, runs.as_ref().map(|runs| (runs, room)))
        });
        Some(guards)
    }

    pub(super) fn spill(&mut self) -> Word {
        Word::Spill(self.spills.take(8))
    }

    /// Whether the rows are short, and might follow one another in every tile.
    fn may_join_rows(&self, tracks: &Tracks, row: &Row, axis: usize) -> bool {
        let mut ports = tracks.sweep.ports.iter().zip(&tracks.ports);
        (tracks.unit == 1
            && tracks.units < SHORT_ROW
            && row.totals == 0
            && tracks.prefetched.is_empty())
            && ports.all(|(port, track)| {
                let joined = (tracks.units as i64 * i64::from(track.step)) as u64;
                self.known(port.strides[axis]).usually().is_none_or(|stride| stride == joined)
            })
    }

    /// How many rows there are, and of how many units, once those that follow one another are one.
    fn join_rows(&mut self, tracks: &Tracks, axis: usize, rows: Word, units: Word) -> [Word; 2] {
        let joined @ [new_rows, new_units] = [self.spill(), self.spill()];
        self.isa.set(new_rows, rows);
        self.isa.set(new_units, units);
        let mut gaps = Vec::new();
        for (port, track) in tracks.sweep.ports.iter().zip(&tracks.ports) {
            self.isa.compute(WordOp::Mul, LEFT, units, Word::Constant(track.step as u64));
            gaps.push(self.isa.jump_if(Test::Unequal, LEFT, self.word(port.strides[axis])));
        }
        self.isa.compute(WordOp::Mul, new_units, rows, units);
        self.isa.set(new_rows, Word::Constant(1));
        gaps.into_iter().for_each(|gap| self.isa.land(gap));
        joined
    }

    /// Loops over `axes`, each with its extent, from the cursors' `starts`.
    fn loops(
        &mut self,
        axes: &[(usize, Word)],
        cursors: &[Cursor],
        starts: &[Word],
        row: &mut dyn FnMut(&mut Self),
    ) {
        let mut moving = Vec::new();
        for (cursor, &start) in cursors.iter().zip(starts) {
            moving.push(if axes.len() > 1 { self.spill() } else { cursor.home });
            self.isa.set(moving[moving.len() - 1], start);
        }
        let Some((&(axis, extent), inner)) = axes.split_first() else { return row(self) };
        let left = self.spill();
        self.isa.set(left, extent);
        let (skip, top) = (self.isa.jump_if(Test::Equal, extent, ZERO), self.isa.here());
        if inner.is_empty() {
            row(self)
        } else {
            self.loops(inner, cursors, &moving, row)
        }
        for (cursor, &address) in cursors.iter().zip(&moving) {
            let stride = self.word(cursor.strides[axis]);
            if stride != ZERO {
                self.isa.compute(WordOp::Add, address, address, stride);
            }
        }
        self.isa.compute(WordOp::Sub, left, left, Word::Constant(1));
        self.isa.jump_back_if(Test::Unequal, left, ZERO, top);
        self.isa.land(skip);
    }

    fn along_row(&mut self, tracks: &Tracks, row: &Row, units: Word, runs: Option<(&Runs, Word)>) {
        self.emit(&row.begin, row);
        self.isa.set(COLUMN, ZERO);
        self.isa.set(LEFT, units);
        if let (Some(block), Some(streams)) = (&row.streaming, tracks.sweep.streams) {
            let skip = self.isa.jump_if(Test::Equal, self.word(streams), ZERO);
            self.align(tracks, row);
            self.whole_vectors(block, row);
            self.isa.land(skip);
        }
        match runs.zip(row.in_runs.as_ref()) {
            Some(((runs, room), blocks)) => self.in_runs(runs, room, blocks, row),
            None => self.whole_vectors(&row.whole, row),
        }
        let is_whole =
            matches!(units, Word::Constant(units) if units.is_multiple_of(row.units as u64));
        if !is_whole || row.streaming.is_some() {
            let (skip, top) = (self.isa.jump_if(Test::Equal, LEFT, ZERO), self.isa.here());
            self.rest(row, LEFT);
            self.isa.jump_back_if(Test::Unequal, LEFT, ZERO, top);
            self.isa.land(skip);
        }
        self.emit(&row.end, row);
    }

    /// Does the lanes before the last port's first aligned vector.
    fn align(&mut self, tracks: &Tracks, row: &Row) {
        let (track, top) = (&tracks.ports[tracks.ports.len() - 1], self.isa.here());
        self.isa.compute(WordOp::Shr, PART, track.base, Word::Constant(track.size.ilog2().into()));
        self.isa.compute(WordOp::Add, PART, PART, COLUMN);
        self.isa.compute(WordOp::Sub, PART, ZERO, PART);
        self.isa.compute(
            WordOp::And,
            PART,
            PART,
            Word::Constant((crate::kernels::LINE / track.size) as u64 - 1),
        );
        self.isa.compute(WordOp::Choose(Test::Below), PART, PART, LEFT);
        let aligned = self.isa.jump_if(Test::Equal, PART, ZERO);
        self.rest(row, PART);
        let again = self.isa.jump();
        self.isa.aim(again, top);
        self.isa.land(aligned);
    }

    fn whole_vectors(&mut self, block: &Block, row: &Row) {
        let units = Word::Constant(row.units as u64);
        let (skip, top) = (self.isa.jump_if(Test::Below, LEFT, units), self.isa.here());
        if let Some(goes_on) = self.emit(block, row) {
            self.isa.set(LEFT, units);
            self.isa.land(goes_on);
        }
        self.advance(units);
        self.isa.jump_back_if(Test::NotBelow, LEFT, units, top);
        self.isa.land(skip);
    }

    /// Like `whole_vectors`, but by the quick block for as long as each run lasts.
    fn in_runs(&mut self, runs: &Runs, room: Word, [check, quick]: &[Block; 2], row: &Row) {
        let units = Word::Constant(row.units as u64);
        let (skip, top) = (self.isa.jump_if(Test::Below, LEFT, units), self.isa.here());
        for Source { track, is_signed, line } in &runs.sources {
            self.isa.compute(WordOp::Mul, PART, COLUMN, Word::Constant(track.step as u64));
            self.isa.compute(WordOp::Add, PART, PART, track.base);
            self.isa.read(line.first, PART, track.size);
            self.isa.word(
                if *is_signed { WordOp::SignExtend } else { WordOp::Copy },
                true,
                line.first,
                &[line.first],
            );
        }
        let mut broken = vec![self.jump_unless(check, row)];
        runs.steps.iter().for_each(|(op, to, operands)| self.isa.word(*op, true, *to, operands));
        broken.push(self.isa.jump_if(Test::Below, room, units));

        let again = self.isa.here();
        self.emit(quick, row);
        self.advance(units);
        for source in runs.sources.iter().filter(|source| source.line.rises) {
            self.isa.compute(WordOp::Add, source.line.first, source.line.first, units);
        }
        self.isa.compute(WordOp::Sub, room, room, units);
        let ended = self.isa.jump_if(Test::Below, room, units);
        let holds = self.emit(check, row).expect("a check jumps");
        self.isa.aim(holds, again);
        self.isa.land(ended);
        let next = self.isa.jump();

        broken.into_iter().for_each(|jump| self.isa.land(jump));
        self.emit(&row.whole, row);
        self.advance(units);
        self.isa.land(next);
        self.isa.jump_back_if(Test::NotBelow, LEFT, units, top);
        self.isa.land(skip);
    }

    fn jump_unless(&mut self, check: &Block, row: &Row) -> Jump {
        let (holds, fails) = (self.emit(check, row).expect("a check jumps"), self.isa.jump());
        self.isa.land(holds);
        fails
    }

    /// Does at least one unit, and at `most` so many.
    fn rest(&mut self, row: &Row, most: Word) {
        if row.masked {
            let lanes = Word::Constant(self.isa.sizes().lanes as u64);
            self.isa.compute(WordOp::Choose(Test::Below), PART, most, lanes);
        }
        self.emit(&row.rest, row);
        self.advance(if row.masked { PART } else { Word::Constant(1) });
    }

    fn advance(&mut self, units: Word) {
        self.isa.compute(WordOp::Add, COLUMN, COLUMN, units);
        self.isa.compute(WordOp::Sub, LEFT, LEFT, units);
    }

    fn emit(&mut self, block: &Block, row: &Row) -> Option<Jump> {
        allocate::emit(&mut *self.isa, &mut self.spills, block, row.totals)
    }
}
