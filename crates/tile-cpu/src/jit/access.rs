//! Loads and stores of lanes whose places are known, relative to one another.
//!
//! Adjacent lanes are one instruction, and so is a repeated one. Any other pattern, such as the real
//! parts of complex numbers, is covered by a few masked *windows* of adjacent elements, and permuted;
//! or where vectors are short and have no masks, it goes a lane at a time.

use smallvec::SmallVec;

use super::builder::{Builder, Bundle};
use super::isa::{Form, Format, Mode, Op, Place, Word};
use crate::kernels::{LINE, PAGE};
use crate::plan::Reg;

/// With more windows for a vector, the precompiled loops are quicker.
const MOST_WINDOWS: usize = 4;

/// Where a tile's lanes are along a row. A row is made of *units* of one or more lanes.
#[derive(Clone)]
pub struct Track {
    /// Holds the address of the row.
    pub base: Word,
    pub size: usize,
    /// Bytes from a unit to the next.
    pub step: i32,
    /// Of each lane of a unit, in bytes.
    pub offsets: SmallVec<[i32; 4]>,
}

impl Track {
    pub fn is_adjacent(&self) -> bool {
        *self.offsets == [0] && self.step == self.size as i32
    }

    pub fn is_repeated(&self) -> bool {
        *self.offsets == [0] && self.step == 0
    }

    pub fn place(&self, offset: i32) -> Place {
        Place { base: self.base, step: self.step, offset }
    }

    fn offset(&self, lane: usize) -> i32 {
        self.offsets[lane % self.offsets.len()] + (lane / self.offsets.len()) as i32 * self.step
    }
}

/// Which of a bundle's lanes are in the row.
#[derive(Clone, Copy, PartialEq)]
pub enum Span {
    First(usize),
    /// Those of [`Op::Tail`]. Every track is adjacent or repeated.
    Tail,
}

/// Some adjacent elements, and for each lane of a vector that is among them, which one it is.
struct Window {
    offset: i32,
    members: SmallVec<[(usize, usize); 16]>,
}

impl Window {
    fn elements(&self) -> u16 {
        self.members.iter().fold(0, |all, &(_, element)| all | 1 << element)
    }

    /// The lanes, each with the offset of its element.
    fn lanes(&self, size: usize) -> impl Iterator<Item = (u8, i32)> {
        self.members
            .iter()
            .map(move |&(lane, element)| (lane as u8, self.offset + (element * size) as i32))
    }

    fn is_in_order(&self) -> bool {
        self.members.iter().all(|(lane, element)| lane == element)
    }
}

/// Moves windows of `lanes` elements to lie between the first and the last of their members, if those are
/// within a page of each other. All that is there can then be read, with no mask. Says if it did.
fn enclose(windows: &mut [Window], size: usize, lanes: usize) -> bool {
    let offsets = || windows.iter().flat_map(|window| window.lanes(size)).map(|(_, offset)| offset);
    let (Some(first), Some(last)) = (offsets().min(), offsets().max()) else { return false };
    let latest = last - ((lanes - 1) * size) as i32;
    if latest < first || last - first > PAGE as i32 {
        return false;
    }
    for window in windows.iter_mut().filter(|window| window.offset > latest) {
        let moved = (std::mem::replace(&mut window.offset, latest) - latest) as usize / size;
        window.members.iter_mut().for_each(|(_, element)| *element += moved);
    }
    true
}

impl Builder<'_> {
    /// The lanes of `span`.
    pub fn span_mask(&self, span: Span, wide: bool) -> Bundle {
        match span {
            Span::Tail => {
                self.mask_for(self.make(Form { op: Op::Tail, wide: false, mask: true }, &[]), wide)
            }
            Span::First(count) => self.bundle(wide, |part| {
                let lanes = self.sizes().lanes >> usize::from(wide);
                self.lanes(
                    ((1_u32 << count.saturating_sub(part * lanes).min(lanes)) - 1) as u16,
                    wide,
                )
            }),
        }
    }

    /// With `half`, the elements are `f16` and the lanes `f32`.
    pub fn load(&self, track: &Track, span: Span, half: bool) -> Bundle {
        let wide = track.size == 8;
        let format = if half { Format::Half } else { Format::Bytes(track.size as u8) };
        self.bundle(wide, |part| {
            let mut windows = self.windows(track, span, part);
            let is_enclosed = span != Span::Tail
                && enclose(&mut windows, track.size, self.sizes().lanes >> usize::from(wide));
            let load = |window: &Window| {
                let (mode, mask) = if is_enclosed {
                    (Mode::Whole, None)
                } else {
                    self.mode(window, span, part, wide)
                };
                let op = Op::Load(track.place(window.offset), format, mode);
                self.make(Form { op, wide, mask: false }, mask.as_slice())
            };
            match &windows[..] {
                [] => self.constant(0, wide),
                [window] if window.elements() == 1 => {
                    let lanes =
                        self.leaf(Op::Repeat(track.place(window.offset), track.size as u8), wide);
                    let lanes = self.wrapped(track.size, lanes);
                    if half { self.op(Op::FromHalf, &[lanes]) } else { lanes }
                }
                all if self.goes_by_lanes(all, wide) => {
                    let insert = |x, (lane, offset)| {
                        self.op(Op::LoadLane(track.place(offset), track.size as u8, lane), &[x])
                    };
                    let lanes = all
                        .iter()
                        .flat_map(|window| window.lanes(track.size))
                        .fold(self.constant(0, wide), insert);
                    if half { self.op(Op::FromHalf, &[lanes]) } else { lanes }
                }
                [window] if window.is_in_order() => load(window),
                _ => self.assemble(&windows, wide, load),
            }
        })
    }

    fn assemble(&self, windows: &[Window], wide: bool, load: impl Fn(&Window) -> Bundle) -> Bundle {
        let lanes = self.sizes().lanes >> usize::from(wide);
        let pairs = windows.chunks(2).map(|pair| {
            let moves = pair.iter().zip([0, lanes]).flat_map(|(window, first)| {
                window.members.iter().map(move |&(lane, element)| (lane, first + element))
            });
            let filled = moves.clone().fold(0, |all, (lane, _)| all | 1 << lane);
            let operands = [self.positions(moves, wide)].into_iter().chain(pair.iter().map(&load));
            let op = if pair.len() == 2 { Op::PermuteTwo } else { Op::Permute };
            (filled, self.op(op, &SmallVec::<[_; 3]>::from_iter(operands)))
        });
        let merged = pairs
            .reduce(|(_, rest), (filled, x)| (0, self.select(self.lanes(filled, wide), x, rest)));
        merged.expect("there is a window").1
    }

    pub fn store(&self, track: &Track, span: Span, half: bool, streams: bool, x: Bundle) {
        let format = if half { Format::Half } else { Format::Bytes(track.size as u8) };
        for part in 0..self.parts(x.wide) {
            let windows = self.windows(track, span, part);
            if self.goes_by_lanes(&windows, x.wide) {
                let x = if half { self.op(Op::ToHalf, &[x]) } else { x }.part(part);
                for (lane, offset) in windows.iter().flat_map(|window| window.lanes(track.size)) {
                    self.op(Op::StoreLane(track.place(offset), track.size as u8, lane), &[x]);
                }
                continue;
            }
            for window in windows {
                let (place, mut x) = (track.place(window.offset), x.part(part));
                if !window.is_in_order() {
                    let moves = window.members.iter().map(|&(lane, element)| (element, lane));
                    x = self.op(Op::Permute, &[self.positions(moves, x.wide), x]);
                }
                let (op, mask) = match self.mode(&window, span, part, x.wide) {
                    _ if window.elements() == 1 => {
                        x = if half { self.op(Op::ToHalf, &[x]) } else { x };
                        (Op::StoreLane(place, track.size as u8, 0), None)
                    }
                    (Mode::Whole, _) if streams => (Op::Store(place, format, Mode::Streamed), None),
                    (mode, mask) => (Op::Store(place, format, mode), mask),
                };
                let operands = SmallVec::<[_; 2]>::from_iter([x].into_iter().chain(mask));
                self.make(Form { op, wide: x.wide, mask: false }, &operands);
            }
        }
    }

    /// The lanes past `span` hold rubbish, so their offsets are not followed.
    pub fn gather(
        &self,
        tensor: Reg,
        size: usize,
        span: Span,
        mask: Bundle,
        offsets: Bundle,
    ) -> Bundle {
        let mut mask = self.mask_for(self.mask(mask), true);
        if !self.is_whole(span) {
            mask = self.op(Op::And, &[mask, self.span_mask(span, true)]);
        }
        let (narrows, join) = (size == 4 && self.sizes().masks == 0, Op::Join { floats: false });
        let own = if narrows { self.op(join, &[mask, mask]) } else { mask };
        let form = Form { op: Op::Gather(tensor, size as u8), wide: true, mask: false };
        let elements = self.make(form, &[mask, offsets, own]);
        if size == 8 { elements } else { self.join(Op::JoinHalves, elements) }
    }

    /// Adjacent elements under a mask, unless there is no instruction for that.
    pub fn load_where(&self, track: &Track, mask: Bundle) -> Option<Bundle> {
        let (wide, bytes) = (track.size == 8, 4 * self.sizes().lanes);
        let op = |part: usize| {
            Op::Load(
                track.place((part * bytes) as i32),
                Format::Bytes(track.size as u8),
                Mode::Masked,
            )
        };
        let mask = self.mask_for(self.mask(mask), wide);
        let load = |part| self.make(Form { op: op(part), wide, mask: false }, &[mask.part(part)]);
        self.has(op(0), wide).then(|| self.bundle(wide, load))
    }

    /// Asks for the lines that a whole bundle of `track` would touch, so many bytes further on.
    pub fn prefetch(&self, track: &Track, ahead: usize) {
        let bytes = self.copies * self.sizes().lanes * track.step as usize;
        for at in (0..bytes).step_by(LINE) {
            self.leaf(Op::Prefetch(track.place((ahead + at) as i32)), false);
        }
    }

    pub fn is_whole(&self, span: Span) -> bool {
        span == Span::First(self.copies * self.sizes().lanes)
    }

    fn goes_by_lanes(&self, windows: &[Window], wide: bool) -> bool {
        let is_whole = |window: &Window| {
            window.is_in_order() && window.members.len() == self.sizes().lanes >> usize::from(wide)
        };
        !self.has(Op::Permute, wide) && !windows.iter().all(is_whole)
    }

    /// Cover the lanes of one vector of a bundle.
    fn windows(&self, track: &Track, span: Span, part: usize) -> SmallVec<[Window; 2]> {
        let lanes = self.sizes().lanes >> usize::from(track.size == 8);
        let count = match span {
            Span::First(count) => count.saturating_sub(part * lanes).min(lanes),
            Span::Tail => lanes,
        };
        let mut places: SmallVec<[_; 16]> =
            (0..count).map(|lane| (track.offset(part * lanes + lane), lane)).collect();
        places.sort_unstable();
        let mut windows = SmallVec::<[Window; 2]>::new();
        for (offset, lane) in places {
            let element = |window: &Window| (offset - window.offset) as usize / track.size;
            match windows.last_mut().filter(|window| element(window) < lanes) {
                Some(window) => window.members.push((lane, element(window))),
                None => windows.push(Window { offset, members: smallvec::smallvec![(lane, 0)] }),
            }
        }
        if windows.len() > MOST_WINDOWS {
            self.refuse(false);
            windows.truncate(1);
        }
        windows
    }

    /// Touches only the lanes' own elements: what lies between them is another's, if it is memory at all.
    fn mode(&self, window: &Window, span: Span, part: usize, wide: bool) -> (Mode, Option<Bundle>) {
        match span {
            Span::Tail => (Mode::Masked, Some(self.span_mask(span, wide).part(part))),
            _ if window.elements().count_ones() as usize
                == self.sizes().lanes >> usize::from(wide) =>
            {
                (Mode::Whole, None)
            }
            _ => (Mode::Masked, Some(self.lanes(window.elements(), wide))),
        }
    }

    /// What a permutation needs to give each lane `to` the lane `from`.
    fn positions(&self, moves: impl Iterator<Item = (usize, usize)>, wide: bool) -> Bundle {
        let (mut numbers, halves) = ([0; 16], 1 + usize::from(wide));
        for (to, from) in moves {
            (0..halves).for_each(|half| numbers[halves * to + half] = (halves * from + half) as u8);
        }
        self.leaf(Op::Numbers(numbers), false)
    }
}
