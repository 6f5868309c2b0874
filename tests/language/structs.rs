//! Structs, methods and traits, here and from another crate.

use sample_helpers::{Extremes, collatz_steps, summarise};
use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::get;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Pair<T> {
    first: T,
    second: T,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Particle {
    position: f32,
    speed: f32,
}

impl Particle {
    #[tile_fn]
    fn at_rest(position: f32) -> Self {
        Self { position, speed: 0.0 }
    }
}

impl ParticleTiles {
    #[tile_fn]
    fn advance(&mut self, time: f32) {
        self.position += self.speed * time;
    }

    #[tile_fn]
    fn bounced(self, wall: f32) -> Self {
        if self.position <= wall {
            return self;
        }
        Particle { position: 2.0 * wall - self.position, speed: -self.speed }
    }
}

#[tile_fn]
fn gap(Particle { position, .. }: Particle, other: &Particle) -> f32 {
    position - other.position
}

#[tile_kernel]
fn simulate(all: &mut Tensor<Particle, 1>, wall: Particle, times: [f32; 2], steps: u32) {
    let moved = all.load([0], [4]).map(|mut it: Particle| {
        for step in 0..steps {
            it.advance(times[step as usize % 2]);
            it = it.bounced(wall.position);
        }
        Particle { position: gap(it, &Particle::at_rest(1.0)), ..it }
    });
    all.store([0], moved);
}

#[test]
fn a_struct_of_elements_means_its_twin() -> Result<(), Error> {
    let particle = |position, speed| Particle { position, speed };
    for device in crate::devices() {
        let mut all = Tensor::from_slice(&device, &[particle(0.0, 1.0), particle(8.0, 2.0)], [2])?;
        launch!(simulate(&mut all, particle(9.0, 0.0), [1.0, 0.5], 3), grid = [1])?;
        assert_eq!(all.to_vec()?, [particle(1.5, 1.0), particle(4.0, -2.0)]);
    }
    Ok(())
}

#[test]
fn a_generic_struct_takes_the_type_of_its_fields() {
    let y = run!(x: u8 = [3], y: [Pair<u8>; 1], {
        let Pair { first, mut second } = Pair { first: get(x, 0), second: 4 };
        second += first;
        y.store([0], Pair { first, second });
    });
    assert_eq!(y, [Pair { first: 3, second: 7 }]);
}

#[derive(RunTime)]
struct Tagged<A> {
    value: A,
    count: Tile<u32>,
}

struct Settings {
    lanes: usize,
    step: i32,
}

#[test]
fn structs_hold_tiles_or_constants() {
    let y = run!(x: i32 = [1, 2, 3], y: [i32; 3], {
        let settings = Settings { lanes: 2, step: 10 };
        let Settings { lanes, step } = settings;
        let mut state = Tagged { value: (x.load([0], [lanes]), 0), count: 0 };
        while state.count < 3 {
            state.value.0 += step;
            state.value.1 -= get(x, state.count as usize);
            state.count += 1;
        }
        y.store([0], state.value.0);
        y.store([2], state.value.1);
    });
    assert_eq!(y, [31, 32, -6]);
}

trait Shrink {
    #[tile_fn]
    fn shrink(self, by: f32) -> Self;
}

impl Shrink for Tile<f32> {
    #[tile_fn]
    fn shrink(self, by: f32) -> Self {
        self - self.clamp(-by, by)
    }
}

#[test]
fn tiles_take_methods_from_traits() {
    let y = run!(x: f32 = [-3.0, 0.5, 2.0], y: [f32; 3], { y.store([0], x.load([0], [3]).shrink(1.0)) });
    assert_eq!(y, [-2.0, 0.0, 1.0]);
}

#[test]
fn helpers_come_from_another_crate() {
    let y = run!(x: u32 = [6, 27, 2], y: [u32; 5], {
        y.store([0], x.load([0], [3]).map(collatz_steps));
        let Extremes { low, high } = summarise(Extremes { low: u32::MAX, high: 0 }, x);
        y.store([3], low);
        y.store([4], high);
    });
    assert_eq!(y, [8, 111, 1, 2, 27]);
}
