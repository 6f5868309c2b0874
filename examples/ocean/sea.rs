//! A basin on a device, and its steps in time.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use super::basin::Basin;
use super::kernel::{COLUMNS, Grid, accelerate, move_water};

pub struct Sea {
    grid: Grid,
    wet: Tensor<(u16, u16), 1>,
    depth: Tensor<f64, 2>,
    pub water: Tensor<f64, 2>,
    pub flow: Tensor<f64, 3>,
}

impl Sea {
    pub fn new(device: &Device, basin: &Basin) -> Result<Sea, Error> {
        let (shape @ [rows, cols], wet) = (basin.shape, basin.wet_columns());
        Ok(Sea {
            grid: basin.grid,
            wet: Tensor::from_slice(device, &wet, [wet.len()])?,
            depth: Tensor::from_slice(device, &basin.depth, shape)?,
            water: Tensor::from_slice(device, &basin.water, shape)?,
            flow: Tensor::from_slice(device, &basin.flow, [2, rows, cols])?,
        })
    }

    /// Writes the wet columns of the next step. The flow feels the water where that has just moved to.
    pub fn step_into(
        &self,
        water: &mut Tensor<f64, 2>,
        flow: &mut Tensor<f64, 3>,
    ) -> Result<(), Error> {
        let Sea { wet, depth, .. } = self;
        let grid = [wet.len().div_ceil(COLUMNS)];
        launch!(move_water(wet, &self.water, &self.flow, water, self.grid), grid)?;
        launch!(accelerate(wet, depth, water, &self.flow, flow, self.grid), grid)
    }

    pub fn advance(&mut self, steps: usize) -> Result<(), Error> {
        let mut water = Tensor::zeros(self.wet.device(), self.water.shape())?;
        let mut flow = Tensor::zeros(self.wet.device(), self.flow.shape())?;
        for _ in 0..steps {
            self.step_into(&mut water, &mut flow)?;
            std::mem::swap(&mut self.water, &mut water);
            std::mem::swap(&mut self.flow, &mut flow);
        }
        Ok(())
    }
}
