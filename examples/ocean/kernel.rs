//! The shallow-water equations on a staggered grid, one wet column at a time.
//!
//! The water's thickness lies at the centre of each cell, `flow[EAST]` on its east face and
//! `flow[NORTH]` on its north face. Rows wrap round. A face that touches land is closed and its flow
//! stays zero. Past the first and last rows is land.

use tile_kernel::prelude::*;

/// The wet columns of one block.
pub const COLUMNS: usize = 512;
/// The layers of a flow.
const EAST: usize = 0;
const NORTH: usize = 1;

/// The grid's metrics and the physical constants, in SI units.
#[derive(Clone, Copy, Element)]
pub struct Grid {
    pub dx: f64,
    pub dy: f64,
    pub dt: f64,
    pub gravity: f64,
    pub coriolis: f64,
    pub viscosity: f64,
    pub bottom_drag: f64,
}

/// A field at one point and at its four neighbours.
#[derive(Clone, Copy, RunTime)]
struct Star {
    here: Tile<f64>,
    east: Tile<f64>,
    west: Tile<f64>,
    north: Tile<f64>,
    south: Tile<f64>,
}

impl Star {
    /// How fast the field changes as it is carried along at `(u, v)`, and diffuses.
    #[tile_fn]
    fn transport(self, (u, v): (f64, f64), grid: Grid) -> f64 {
        let Star { here, east, west, north, south } = self;
        let carried = u * (east - west) * (0.5 / grid.dx) + v * (north - south) * (0.5 / grid.dy);
        let along_x = (east + west - 2.0 * here) * (grid.viscosity / (grid.dx * grid.dx));
        let along_y = (north + south - 2.0 * here) * (grid.viscosity / (grid.dy * grid.dy));
        along_x + along_y - carried
    }
}

/// The columns to the east and to the west of `i`.
#[tile_fn]
fn beside(i: usize, width: usize) -> (usize, usize) {
    (if i + 1 == width { 0 } else { i + 1 }, if i == 0 { width - 1 } else { i - 1 })
}

/// A neighbour that goes unused is never read.
#[tile_fn]
fn star(field: &Tensor<f64, 2>, j: usize, i: usize, (east, west): (usize, usize)) -> Star {
    Star {
        here: field.gather([j, i]),
        east: field.gather([j, east]),
        west: field.gather([j, west]),
        north: field.gather_or([j + 1, i], 0.0),
        south: field.gather_or([j - 1, i], 0.0),
    }
}

/// Moves water across the faces. What leaves one cell enters the next, so none is lost.
#[tile_kernel]
pub fn move_water(
    wet: &Tensor<(u16, u16), 1>,
    water: &Tensor<f64, 2>,
    flow: &Tensor<f64, 3>,
    next: &mut Tensor<f64, 2>,
    grid: Grid,
) {
    let (us, vs) = (flow.index_axis(0, EAST), flow.index_axis(0, NORTH));
    let (j, i) = wet.load([block_id(0)], [COLUMNS]);
    let (j, i) = (j.cast::<usize>(), i.cast::<usize>());
    let thickness = (j, i).map(|(j, i)| {
        let sides = beside(i, water.dim(1));
        let (h, u, v) = (star(water, j, i, sides), star(us, j, i, sides), star(vs, j, i, sides));
        let along_x = u.here * (h.here + h.east) - u.west * (h.west + h.here);
        let along_y = v.here * (h.here + h.north) - v.south * (h.south + h.here);
        h.here - along_x * (0.5 * grid.dt / grid.dx) - along_y * (0.5 * grid.dt / grid.dy)
    });
    next.scatter([j, i], thickness);
}

/// Speeds the flow up by the slope of the surface, turns it, carries it along and slows it.
#[tile_kernel]
pub fn accelerate(
    wet: &Tensor<(u16, u16), 1>,
    depth: &Tensor<f64, 2>,
    water: &Tensor<f64, 2>,
    flow: &Tensor<f64, 3>,
    next: &mut Tensor<f64, 3>,
    grid: Grid,
) {
    let (us, vs) = (flow.index_axis(0, EAST), flow.index_axis(0, NORTH));
    let (j, i) = wet.load([block_id(0)], [COLUMNS]);
    let (j, i) = (j.cast::<usize>(), i.cast::<usize>());
    let (eastward, northward) = (j, i).map(|(j, i)| {
        let sides @ (east, west) = beside(i, water.dim(1));
        let (u, v) = (star(us, j, i, sides), star(vs, j, i, sides));
        let (h, floor) = (star(water, j, i, sides), star(depth, j, i, sides));
        let surface = h.here - floor.here;
        let drag = |u: f64, v: f64, other: f64| {
            2.0 * grid.bottom_drag * (u * u + v * v).sqrt() / (h.here + other)
        };
        let eastward = if floor.east > 0.0 {
            let across = 0.25 * (v.here + v.east + v.south + vs.gather_or([j - 1, east], 0.0));
            let push = (surface - (h.east - floor.east)) * (grid.gravity / grid.dx);
            let forces = push + grid.coriolis * across - drag(u.here, across, h.east) * u.here;
            u.here + grid.dt * (forces + u.transport((u.here, across), grid))
        } else {
            0.0
        };
        let northward = if floor.north > 0.0 {
            let across = 0.25 * (u.here + u.west + u.north + us.gather_or([j + 1, west], 0.0));
            let push = (surface - (h.north - floor.north)) * (grid.gravity / grid.dy);
            let forces = push - grid.coriolis * across - drag(across, v.here, h.north) * v.here;
            v.here + grid.dt * (forces + v.transport((across, v.here), grid))
        } else {
            0.0
        };
        (eastward, northward)
    });
    next.scatter([EAST, j, i], eastward);
    next.scatter([NORTH, j, i], northward);
}
