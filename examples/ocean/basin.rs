//! The sea floor and the first wave, worked out on the host.

use std::f64::consts::TAU;

use super::kernel::Grid;

/// The greatest depth, in metres.
pub const DEEP: f64 = 4000.0;
/// The place and the radius of each island, as shares of the basin's width.
const ISLANDS: [(f64, f64, f64); 4] =
    [(0.42, 0.3, 0.06), (0.66, 0.14, 0.045), (0.7, 0.38, 0.025), (0.99, 0.1, 0.04)];

/// A sea at one moment, in row-major order. Land has no depth and no water.
pub struct Basin {
    pub shape: [usize; 2],
    pub grid: Grid,
    pub depth: Vec<f64>,
    pub water: Vec<f64>,
    pub flow: Vec<f64>,
}

impl Basin {
    /// A sea 2,000 km round, with islands, in which a hump of water has just been let go.
    pub fn with_islands(shape @ [rows, cols]: [usize; 2]) -> Basin {
        let grid = Basin::grid(2e6 / cols as f64);
        let distance = |at: usize, (x, y): (f64, f64)| {
            let along = (at % cols) as f64 / cols as f64 - x;
            (along - along.round()).hypot((at / cols) as f64 / cols as f64 - y)
        };
        let depth = |at| {
            let offshore = ISLANDS.map(|(x, y, radius)| distance(at, (x, y)) - radius);
            let offshore = offshore.into_iter().fold(f64::INFINITY, f64::min);
            if offshore > 0.0 { DEEP * (0.1 + 0.9 * (offshore / 0.04).tanh()) } else { 0.0 }
        };
        let depth: Vec<f64> = (0..rows * cols).map(depth).collect();
        let hump = |at| 5.0 * (-(distance(at, (0.18, 0.22)) / 0.025).powi(2)).exp();
        let water = |(at, &depth): (usize, &f64)| if depth > 0.0 { depth + hump(at) } else { 0.0 };
        let water = depth.iter().enumerate().map(water).collect();
        Basin { shape, grid, depth, water, flow: vec![0.0; 2 * rows * cols] }
    }

    /// A flat channel without rotation or friction, in which one long, low wave runs east.
    pub fn channel(shape @ [rows, cols]: [usize; 2]) -> Basin {
        let grid = Grid { coriolis: 0.0, viscosity: 0.0, bottom_drag: 0.0, ..Basin::grid(1e3) };
        let speed = (grid.gravity * DEEP).sqrt();
        let wave = |x: f64| 0.01 * (TAU * x / cols as f64).cos();
        let water = (0..rows * cols).map(|at| DEEP + wave(at as f64)).collect();
        // The flow is half a cell further east than the water, and half a step later.
        let ahead = 0.5 - 0.5 * speed * grid.dt / grid.dx;
        let mut flow: Vec<f64> =
            (0..rows * cols).map(|at| speed / DEEP * wave(at as f64 + ahead)).collect();
        flow.resize(2 * rows * cols, 0.0);
        Basin { shape, grid, depth: vec![DEEP; rows * cols], water, flow }
    }

    /// Square cells, of which a wave crosses half in a step.
    fn grid(dx: f64) -> Grid {
        let gravity = 9.81;
        let dt = 0.5 * dx / (gravity * DEEP).sqrt();
        let viscosity = 0.002 * dx * dx / dt;
        Grid { dx, dy: dx, dt, gravity, coriolis: 1e-4, viscosity, bottom_drag: 2.5e-3 }
    }

    /// The row and the column of each cell that is not land.
    pub fn wet_columns(&self) -> Vec<(u16, u16)> {
        let wet = (0..self.depth.len()).filter(|&at| self.depth[at] > 0.0);
        wet.map(|at| ((at / self.shape[1]) as u16, (at % self.shape[1]) as u16)).collect()
    }
}
