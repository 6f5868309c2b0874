//! Random chains of views, on the host and then in a kernel, against a model that lists elements.

use fastrand::Rng;
use tile_kernel::ViewMut;
use tile_kernel::prelude::*;

use crate::campaign::seeds;

/// The kernel sees this much of its view along each axis, which is all of it.
const SIDE: usize = 64;

/// A row-major array, each of whose elements is its own place in the tensor.
#[derive(Clone, Debug)]
struct Model {
    shape: [usize; 3],
    places: Vec<u32>,
}

fn indices([a, b, c]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..a * b * c).map(move |at| [at / (b * c), at / c % b, at % c])
}

impl Model {
    fn at(&self, [i, j, k]: [usize; 3]) -> u32 {
        self.places[(i * self.shape[1] + j) * self.shape[2] + k]
    }

    fn picked(&self, shape: [usize; 3], source: impl Fn([usize; 3]) -> [usize; 3]) -> Model {
        Model { shape, places: indices(shape).map(|index| self.at(source(index))).collect() }
    }

    /// The ranges are cut to the array, as in a kernel.
    fn slice(&self, starts: [usize; 3], ends: [usize; 3]) -> Model {
        let shape =
            [0, 1, 2].map(|axis| ends[axis].min(self.shape[axis]).saturating_sub(starts[axis]));
        self.picked(shape, |index| [0, 1, 2].map(|axis| starts[axis] + index[axis]))
    }

    fn flip(&self, axis: usize) -> Model {
        self.picked(self.shape, |mut index| {
            index[axis] = self.shape[axis] - 1 - index[axis];
            index
        })
    }

    fn permute(&self, order: [usize; 3]) -> Model {
        let place = |axis| order.iter().position(|&from| from == axis).unwrap();
        self.picked(order.map(|axis| self.shape[axis]), |index| {
            [0, 1, 2].map(|axis| index[place(axis)])
        })
    }

    /// `None` if the number of elements differs, or no strides reach exactly these.
    fn reshape(&self, shape: [usize; 3]) -> Option<Model> {
        let count = shape.iter().try_fold(1_usize, |count, &extent| count.checked_mul(extent));
        let model = (count == Some(self.places.len())).then(|| Model { shape, ..self.clone() })?;
        let distance = |index| i64::from(model.at(index)) - i64::from(model.places[0]);
        let stride = |axis| distance([0, 1, 2].map(|own| (own == axis && shape[axis] > 1).into()));
        let is_even = |index: [usize; 3]| {
            distance(index) == (0..3).map(|axis| index[axis] as i64 * stride(axis)).sum::<i64>()
        };
        indices(shape).all(is_even).then_some(model)
    }

    /// Starts and ends that mostly leave something. Those of a kernel may be anything.
    fn any_ranges(&self, rng: &mut Rng, is_checked: bool) -> [[usize; 3]; 2] {
        let ranges = self.shape.map(|extent| match rng.u8(..24) {
            0 if !is_checked => {
                [(); 2].map(|()| rng.choice([0, 1, extent, 1 << 63, usize::MAX]).unwrap())
            }
            1 if !is_checked => [0, usize::MAX],
            2..8 => {
                let start = rng.usize(..extent.max(1));
                [start, rng.usize(extent.min(start + 1)..=extent)]
            }
            _ => [0, extent],
        });
        [0, 1].map(|side| ranges.map(|range| range[side]))
    }

    /// Most often one with as many elements, perhaps only once the product has wrapped.
    fn any_shape(&self, rng: &mut Rng) -> [usize; 3] {
        let mut shape = [1, 1, self.places.len()];
        for axis in 0..2 {
            let divisors =
                Vec::from_iter((1..=shape[2].max(2)).filter(|&it| shape[2].is_multiple_of(it)));
            shape[axis] = rng.choice(divisors).unwrap();
            shape[2] /= shape[axis];
        }
        rng.shuffle(&mut shape);
        match rng.u8(..24) {
            0 => shape[0] += 1,
            1 if !self.places.is_empty() => shape[1] += 1 << 63,
            2..12 => shape = self.shape,
            _ => {}
        }
        shape
    }
}

/// Copies one matrix of a view of `x` to `seen`, by a load and by a gather, and then negates it.
#[tile_kernel]
fn visit(
    x: &mut Tensor<u32, 3>,
    seen: &mut Tensor<u32, 3>,
    steps: [[usize; 3]; 5],
    index: usize,
    #[constant] order: [usize; 3],
    #[constant] axis: usize,
) {
    let [a, b, shape, c, d] = steps;
    let view = x
        .slice_mut([a[0]..b[0], a[1]..b[1], a[2]..b[2]])
        .flip_mut(axis)
        .permute_mut(order)
        .reshape_mut(shape)
        .slice_mut([c[0]..d[0], c[1]..d[1], c[2]..d[2]])
        .index_axis_mut(axis, index);
    let loaded = view.load_or([0, 0], [SIDE, SIDE], u32::MAX);
    let at = [arange(SIDE).reshape([SIDE, 1]), arange(SIDE).reshape([1, SIDE])];
    seen.index_axis_mut(0, 0).store([0, 0], loaded);
    seen.index_axis_mut(0, 1).store([0, 0], view.gather_or(at, u32::MAX));
    view.store([0, 0], !loaded);
}

fn any_order(rng: &mut Rng) -> [usize; 3] {
    let mut order = [0, 1, 2];
    rng.shuffle(&mut order);
    order
}

/// Takes the same random steps with a view and its model.
fn host_view<'a>(
    rng: &mut Rng,
    mut view: ViewMut<'a, u32, 3>,
    model: &mut Model,
) -> ViewMut<'a, u32, 3> {
    for _ in 0..rng.usize(..4) {
        let (axis, order, shape) = (rng.usize(..3), any_order(rng), model.any_shape(rng));
        let [starts, ends] = model.any_ranges(rng, true);
        assert_eq!(
            view.view().reshape(shape).is_ok(),
            model.reshape(shape).is_some(),
            "{model:?} to {shape:?}"
        );
        let (next, stepped) = match (rng.u8(..4), model.reshape(shape)) {
            (0, Some(reshaped)) => (reshaped, view.reshape(shape)),
            (1, _) => (model.flip(axis), view.flip(axis)),
            (2, _) => (model.permute(order), view.permute(order)),
            _ => (
                model.slice(starts, ends),
                view.slice([0, 1, 2].map(|axis| starts[axis]..ends[axis])),
            ),
        };
        (*model, view) = (next, stepped.unwrap());
        assert_eq!((view.shape(), view.to_vec().unwrap()), (model.shape, model.places.clone()));
    }
    view
}

/// How many elements the kernel's view had.
fn check_chain(device: &Device, seed: u64) -> usize {
    let mut rng = Rng::with_seed(seed);
    let shape = [(); 3].map(|()| rng.usize(1..=4));
    let mut all = Vec::from_iter(0..shape.iter().product::<usize>() as u32);
    let (mut x, mut model) =
        (Tensor::from_slice(device, &all, shape).unwrap(), Model { shape, places: all.clone() });
    let mut view = host_view(&mut rng, x.view_mut(), &mut model);

    // Each pair of these is a kernel to compile.
    let (order, axis) = rng.choice([([0, 1, 2], 0), ([2, 0, 1], 1), ([1, 0, 2], 2)]).unwrap();
    let [a, b] = model.any_ranges(&mut rng, false);
    model = model.slice(a, b).flip(axis).permute(order);
    let shape = model.any_shape(&mut rng);
    let is_possible = model.reshape(shape).is_some();
    model = model.reshape(shape).unwrap_or(Model { shape: [0; 3], places: Vec::new() });
    let [c, d] = model.any_ranges(&mut rng, false);
    model = model.slice(c, d).permute([[0, 1, 2], [1, 0, 2], [2, 0, 1]][axis]);
    let index = if rng.u8(..16) == 0 { usize::MAX } else { rng.usize(..model.shape[0].max(1)) };
    model = model.slice([index, 0, 0], [index.saturating_add(1), SIDE, SIDE]);

    let mut seen = Tensor::zeros(device, [2, SIDE, SIDE]).unwrap();
    match launch!(visit(&mut view, &mut seen, [a, b, shape, c, d], index, order, axis), grid = [1])
    {
        Err(tile_runtime::Error::View(_)) if !is_possible => return 0,
        launched => launched.unwrap(),
    }
    let mut expected = vec![u32::MAX; SIDE * SIDE];
    indices(model.shape).for_each(|[i, j, k]| expected[j * SIDE + k] = model.at([i, j, k]));
    assert!(seen.to_vec().unwrap() == expected.repeat(2), "seed {seed} on {device}: {model:?}");
    model.places.iter().for_each(|&place| all[place as usize] = !place);
    assert_eq!(x.to_vec().unwrap(), all, "seed {seed} on {device}");
    model.places.len()
}

#[test]
fn chains_of_views_reach_the_elements_that_the_model_lists() {
    let devices = match std::env::var_os("TILE_DEVICE") {
        Some(_) => [(); 2].map(|()| Device::best().unwrap()),
        None => [Device::cpu(), Device::simulated(Target::Sm80, 0).unwrap()],
    };
    let sizes = seeds(600).map(|seed| check_chain(&devices[usize::from(seed % 8 == 0)], seed));
    let sizes = Vec::from_iter(sizes);
    assert!(sizes.iter().filter(|&&size| size > 1).count() >= sizes.len() / 5, "most were trivial");
}
