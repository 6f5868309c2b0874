//! Runs a [`Sweep`]: cuts its tiles into strips, and makes every call on one strip before the next.
//!
//! A strip is some rows of whole chunks. Kernels use a tile's own memory if its lanes are adjacent
//! there. Other strides, and the ragged ends of rows, pass through the port's staging buffer.

use tile_ir::MAX_RANK;

use super::Machine;
use crate::kernels::{self, Folding, LANES, LINE, Operand, Plane};
use crate::plan::{Port, Reduction, Role, STRIP, Sweep};

/// The width of strips when a tile is being transposed, so that both sides use whole cache lines.
const TRANSPOSING_WIDTH: usize = 32;

/// Where a sweep has got to in one of its tiles.
#[repr(C)]
pub struct Cursor {
    /// The present strip, as kernels see it.
    operand: Operand,
    /// The matrix from which strips are being cut.
    plane: Plane,
}

/// How a sweep's axes are used, given the strides that its tiles turned out to have.
struct Walk {
    row_axis: usize,
    col_axis: usize,
    rows: usize,
    cols: usize,
}

#[derive(Clone, Copy)]
struct Strip {
    row: usize,
    col: usize,
    rows: usize,
    /// A multiple of [`LANES`], or less than that.
    cols: usize,
}

impl Machine<'_> {
    #[inline(never)]
    pub(super) fn sweep(&self, sweep: &Sweep) {
        for splat in &sweep.splats {
            let (address, lines) =
                (self.address(splat.operand), (LANES * splat.size).div_ceil(LINE));
            // SAFETY: the planner made room for a chunk there.
            unsafe { kernels::fill(self.arch, address, lines, self.get(splat.value), splat.size) };
        }
        if let [rows, cols] = *sweep.extents
            && self.get(rows) == 1
            && sweep.ports.iter().all(|port| self.is_plain_row(port))
        {
            return self.plain_row(sweep, self.get(cols) as usize);
        }
        self.any_layout(sweep);
    }

    #[inline(always)]
    fn is_plain_row(&self, port: &Port) -> bool {
        let stride = self.stride(port.strides[1]);
        stride == if port.role == Role::Accumulate { 0 } else { port.size as isize }
    }

    /// The commonest case, and the one in which setting up would cost the most: one row whose whole
    /// chunks need no staging.
    #[inline(always)]
    fn plain_row(&self, sweep: &Sweep, cols: usize) {
        let (mut col, whole) = (0, cols - cols % LANES);
        while col < cols {
            // SAFETY: the ports' registers hold cursors, and their tiles have these lanes.
            unsafe {
                for port in &sweep.ports {
                    let address = self.address(port.address);
                    let plane = Plane { address, row: 0, col: self.stride(port.strides[1]) };
                    let operand = Operand { skip: 0, ..operand(plane.from(0, col), 1) };
                    *self.place(port.cursor) = Cursor { operand, plane };
                }
                if col == whole {
                    return self.strip(sweep, Strip { row: 0, col, rows: 1, cols: cols - col });
                }
                self.compute(sweep, Strip { row: 0, col, rows: 1, cols: STRIP.min(whole - col) });
            }
            col = whole.min(col + STRIP);
        }
    }

    #[inline(never)]
    fn any_layout(&self, sweep: &Sweep) {
        let mut extents = [1; MAX_RANK];
        extents
            .iter_mut()
            .zip(&sweep.extents)
            .for_each(|(extent, &at)| *extent = self.get(at) as usize);
        if extents.contains(&0) {
            return;
        }
        let outer = &mut extents[..sweep.extents.len()];
        let walk = self.walk(sweep, outer);
        let mut position = [0; MAX_RANK];
        for index in 0..outer.iter().product::<usize>() {
            let mut widest = STRIP;
            for port in &sweep.ports {
                let mut plane = Plane {
                    address: self.address(port.address),
                    row: self.stride(port.strides[walk.row_axis]),
                    col: self.stride(port.strides[walk.col_axis]),
                };
                if index != 0 {
                    let offsets = position[..outer.len()].iter().zip(&port.strides);
                    for (&lane, &stride) in offsets {
                        plane.address = plane
                            .address
                            .wrapping_offset(self.stride(stride).wrapping_mul(lane as isize));
                    }
                }
                if walk.rows > 1 && runs_down(plane.row, plane.col, port) {
                    widest = TRANSPOSING_WIDTH;
                }
                // SAFETY: the port's registers hold a cursor.
                unsafe { (*self.place::<Cursor>(port.cursor)).plane = plane };
            }
            // SAFETY: the port's registers hold a cursor.
            let plane = |port: &Port| unsafe { (*self.place::<Cursor>(port.cursor)).plane };
            let Walk { rows, cols, .. } = walk;
            if let (true, TRANSPOSING_WIDTH, [from, to]) = (sweep.copies, widest, &sweep.ports[..])
                && plane(from).col != plane(to).col
            {
                // SAFETY: both have these lanes. Only a window that is stored back as it was
                // loaded overlaps itself, and then the strides agree.
                unsafe { self.copy_across(plane(to), plane(from), rows, cols, to.size) };
            } else {
                self.plane(sweep, rows, cols, widest);
            }
            for (lane, &extent) in position.iter_mut().zip(&*outer).rev() {
                *lane = if *lane + 1 == extent { 0 } else { *lane + 1 };
                if *lane != 0 {
                    break;
                }
            }
        }
    }

    /// Copies in squares, so that both sides use whole cache lines and prefetching keeps up.
    unsafe fn copy_across(&self, to: Plane, from: Plane, rows: usize, cols: usize, size: usize) {
        const SIDE: usize = TRANSPOSING_WIDTH;
        for row in (0..rows).step_by(SIDE) {
            for col in (0..cols).step_by(SIDE) {
                let (height, width) = (SIDE.min(rows - row), SIDE.min(cols - col));
                self.prefetcher.during(height * width / LANES);
                // SAFETY: the square is within the caller's planes.
                unsafe {
                    kernels::copy(
                        self.arch,
                        to.from(row, col),
                        from.from(row, col),
                        height,
                        width,
                        size,
                    )
                };
            }
        }
    }

    /// Chooses the axes of a plane, and sets their `extents` to 1.
    #[inline(always)]
    fn walk(&self, sweep: &Sweep, extents: &mut [usize]) -> Walk {
        let ports = &sweep.ports;
        let stride = |port: &Port, axis: usize| self.stride(port.strides[axis]);
        let (mut row_axis, mut col_axis) = (extents.len() - 2, extents.len() - 1);
        let mut take = |axis: usize| std::mem::replace(&mut extents[axis], 1);
        let (mut rows, mut cols) = (take(row_axis), take(col_axis));

        // Rows that follow one another in every tile make one long row.
        while rows > 1
            && (ports.iter()).all(|port| {
                stride(port, row_axis) == stride(port, col_axis).wrapping_mul(cols as _)
            })
        {
            cols *= rows;
            (row_axis, rows) = row_axis.checked_sub(1).map_or((0, 1), |axis| (axis, take(axis)));
        }

        // Each plane has a fixed cost, so a small one trades its shorter axis for a longer one.
        if rows * cols < STRIP / 2
            && let Some(longest) = (0..row_axis).max_by_key(|&axis| extents[axis])
            && extents[longest] > rows.min(cols)
        {
            let more = std::mem::replace(&mut extents[longest], 1);
            if cols < rows.min(LANES / 2) {
                extents[col_axis] = cols;
                (col_axis, cols) = (row_axis, rows);
            } else {
                extents[row_axis] = rows;
            }
            (row_axis, rows) = (longest, more);
        }

        let most_run_down = || {
            let vote = |port: &Port| {
                let (row, col) = (stride(port, row_axis), stride(port, col_axis));
                i32::from(runs_down(row, col, port)) - i32::from(runs_down(col, row, port))
            };
            ports.iter().map(vote).sum::<i32>() > 0
        };
        if (cols < LANES / 2 && rows > cols) || (rows >= LANES && most_run_down()) {
            Walk { row_axis: col_axis, col_axis: row_axis, rows: cols, cols: rows }
        } else {
            Walk { row_axis, col_axis, rows, cols }
        }
    }

    #[inline(always)]
    fn plane(&self, sweep: &Sweep, rows: usize, cols: usize, widest: usize) {
        let whole = cols - cols % LANES;
        for (start, end) in [(0, whole), (whole, cols)] {
            if start == end {
                continue;
            }
            let width = widest.min(end - start);
            let height = if rows == 1 { 1 } else { STRIP / width.max(LANES) };
            let mut row = 0;
            while row < rows {
                let mut col = start;
                while col < end {
                    let (rows, cols) = (height.min(rows - row), width.min(end - col));
                    // SAFETY: the cursors' planes have these rows and columns, of which there are
                    // no more than fit a staging buffer.
                    unsafe { self.strip(sweep, Strip { row, col, rows, cols }) };
                    col += width;
                }
                row += height;
            }
        }
    }

    #[inline(always)]
    unsafe fn strip(&self, sweep: &Sweep, strip: Strip) {
        let chunks = strip.cols.div_ceil(LANES);
        let mut to_write_back = false;
        // SAFETY: once its ports are opened, each operand of the sweep covers the strip.
        unsafe {
            for port in &sweep.ports {
                let cursor = &mut *self.place::<Cursor>(port.cursor);
                let part = cursor.plane.from(strip.row, strip.col);
                cursor.operand = if is_direct(port, part, strip) {
                    operand(part, chunks)
                } else {
                    to_write_back |= port.role != Role::Read;
                    self.stage(port, part, strip)
                };
            }
            self.compute(sweep, strip);
            if to_write_back {
                sweep.ports.iter().for_each(|port| self.write_back(port, strip));
            }
        }
    }

    #[inline(always)]
    unsafe fn compute(&self, sweep: &Sweep, strip: Strip) {
        let chunks = strip.cols.div_ceil(LANES);
        // SAFETY: the caller has made each operand of the sweep cover the strip.
        unsafe {
            for call in &sweep.calls {
                self.prefetcher.during(strip.rows * chunks * call.kernel.cycles);
                let operands = call.operands.map(|operand| &*self.place::<Operand>(operand));
                (call.kernel.strip)(self.arch, strip.rows, strip.cols, &operands);
            }
            if let Some(reduction) = &sweep.reduction {
                self.prefetcher.during(strip.rows * chunks);
                self.reduce(reduction, strip);
            }
        }
    }

    /// Gives kernels a stand-in for `part` in the port's staging buffer.
    #[inline(always)]
    unsafe fn stage(&self, port: &Port, part: Plane, strip: Strip) -> Operand {
        let (staged, rows) = self.staged(port, part, strip);
        // SAFETY: `part` covers the strip, and the staging buffer holds any strip.
        unsafe {
            match port.role {
                Role::Read if part.col == 0 => {
                    return kernels::splat_rows(self.arch, staged.address, part, rows, port.size);
                }
                Role::Write => {}
                _ => kernels::copy(self.arch, staged, part, rows, strip.cols, port.size),
            }
        }
        operand(staged, strip.cols.div_ceil(LANES))
    }

    unsafe fn write_back(&self, port: &Port, strip: Strip) {
        // SAFETY: as in `stage`.
        unsafe {
            let part = (*self.place::<Cursor>(port.cursor)).plane.from(strip.row, strip.col);
            if port.role != Role::Read && !is_direct(port, part, strip) {
                let (staged, rows) = self.staged(port, part, strip);
                kernels::copy(self.arch, part, staged, rows, strip.cols, port.size);
            }
        }
    }

    /// The strip's place in the staging buffer, and how many distinct rows it has.
    #[inline(always)]
    fn staged(&self, port: &Port, part: Plane, strip: Strip) -> (Plane, usize) {
        let dense = Plane::dense(self.address(port.staging), strip.cols.max(LANES), port.size);
        if part.row == 0 { (Plane { row: 0, ..dense }, 1) } else { (dense, strip.rows) }
    }

    #[inline(always)]
    unsafe fn reduce(&self, reduction: &Reduction, strip: Strip) {
        let Reduction { fold, general, combine, identity, .. } = *reduction;
        // SAFETY: the source and the totals cover the strip.
        unsafe {
            let source = &*self.place::<Operand>(reduction.source);
            let Cursor { operand: totals, plane } = &*self.place::<Cursor>(reduction.totals);
            if plane.col == 0 {
                let (rows, lanes, totals) = (strip.rows, strip.cols, plane.from(strip.row, 0));
                fold(self.arch, &Folding { source, rows, lanes, totals, identity, general });
            } else {
                combine(self.arch, strip.rows, strip.cols, &[totals, totals, source, source]);
            }
        }
    }
}

/// Whether a tile with these strides has adjacent lanes down its columns, and not along its rows.
#[inline(always)]
fn runs_down(row: isize, col: isize, port: &Port) -> bool {
    row == port.size as isize && col.unsigned_abs() > port.size
}

/// Whether the strip needs no staging. Totals that rows are folded into never do.
#[inline(always)]
fn is_direct(port: &Port, part: Plane, strip: Strip) -> bool {
    (part.col == port.size as isize && strip.cols >= LANES)
        || (port.role == Role::Accumulate && part.col == 0)
}

#[inline(always)]
fn operand(plane: Plane, chunks: usize) -> Operand {
    let step = plane.col * LANES as isize;
    Operand { address: plane.address, step, skip: plane.row.wrapping_sub(step * chunks as isize) }
}
