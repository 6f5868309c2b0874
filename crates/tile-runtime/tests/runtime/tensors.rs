//! Tensors and views, against a model that keeps every element in a plain list.

use std::fmt::Debug;

use fastrand::Rng;
use half::{bf16, f16};
use tile_runtime::{Device, Element, Error, Tensor, View, raw};

use crate::{Particle, assert_error, devices};

/// A row-major array. Each element is its own place in the buffer that the view began as.
#[derive(Clone)]
struct Model {
    shape: [usize; 3],
    elements: Vec<u32>,
}

fn indices([a, b, c]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..a * b * c).map(move |at| [at / (b * c), at / c % b, at % c])
}

impl Model {
    fn counting(device: &Device, shape: [usize; 3]) -> (Model, Tensor<u32, 3>) {
        let elements: Vec<u32> = (0..shape.iter().product::<usize>() as u32).collect();
        let tensor = Tensor::from_slice(device, &elements, shape).unwrap();
        (Model { shape, elements }, tensor)
    }

    fn at(&self, [i, j, k]: [usize; 3]) -> u32 {
        self.elements[(i * self.shape[1] + j) * self.shape[2] + k]
    }

    fn rearranged(&self, shape: [usize; 3], source: impl Fn([usize; 3]) -> [usize; 3]) -> Model {
        Model { shape, elements: indices(shape).map(|index| self.at(source(index))).collect() }
    }

    /// Whether some strides reach exactly these elements.
    fn is_strided(&self) -> bool {
        let step = |axis: usize| {
            let next = std::array::from_fn(|other| (other == axis && self.shape[axis] > 1).into());
            i64::from(self.at(next)) - i64::from(self.elements[0])
        };
        indices(self.shape).all(|index| {
            let offset: i64 = (0..3).map(|axis| index[axis] as i64 * step(axis)).sum();
            i64::from(self.at(index)) == i64::from(self.elements[0]) + offset
        })
    }
}

fn random_shape(rng: &mut Rng, mut elements: usize) -> [usize; 3] {
    let mut divisor = || {
        let divisors: Vec<_> =
            (1..=elements.max(1)).filter(|&n| elements.is_multiple_of(n)).collect();
        let chosen = rng.choice(divisors).unwrap();
        elements /= chosen;
        chosen
    };
    let mut shape = [divisor(), divisor(), elements];
    rng.shuffle(&mut shape);
    shape
}

fn random_step<'a>(
    rng: &mut Rng,
    model: Model,
    view: View<'a, u32, 3>,
) -> (Model, View<'a, u32, 3>) {
    match rng.u8(0..5) {
        0 => {
            let ranges = model.shape.map(|extent| {
                let start = rng.usize(0..=extent);
                if rng.u8(0..3) == 0 { start..rng.usize(start..=extent) } else { 0..extent }
            });
            let shifted = |index: [usize; 3]| std::array::from_fn(|a| index[a] + ranges[a].start);
            let sliced = model.rearranged(ranges.clone().map(|range| range.len()), shifted);
            (sliced, view.slice(ranges).unwrap())
        }
        1 => {
            let mut order = [0, 1, 2];
            rng.shuffle(&mut order);
            let place = |axis| order.iter().position(|&from| from == axis).unwrap();
            let source = |index: [usize; 3]| std::array::from_fn(|axis| index[place(axis)]);
            (model.rearranged(order.map(|a| model.shape[a]), source), view.permute(order).unwrap())
        }
        2 => {
            let axis = rng.usize(0..3);
            let mirrored = |mut index: [usize; 3]| {
                index[axis] = model.shape[axis] - 1 - index[axis];
                index
            };
            (model.rearranged(model.shape, mirrored), view.flip(axis).unwrap())
        }
        _ => {
            let reshaped =
                Model { shape: random_shape(rng, model.elements.len()), ..model.clone() };
            let result = view.reshape(reshaped.shape);
            if reshaped.is_strided() {
                return (reshaped, result.unwrap());
            }
            assert_error!(result, Error::ReshapeStrides { .. }, "without a copy");
            (model, view)
        }
    }
}

#[test]
fn random_views_agree_with_index_arithmetic() {
    for device in devices() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..600 {
            let (mut model, tensor) = Model::counting(&device, [(); 3].map(|()| rng.usize(1..=6)));
            let mut view = tensor.view();
            for _ in 0..8 {
                (model, view) = random_step(&mut rng, model, view);
                assert_eq!((view.shape(), view.len()), (model.shape, model.elements.len()));
                assert_eq!(view.to_vec().unwrap(), model.elements, "{view:?}");
                let dense = model.elements.windows(2).all(|pair| pair[1] == pair[0] + 1);
                assert_eq!(view.is_contiguous(), dense, "{view:?}");
            }
        }
    }
}

#[test]
fn a_view_larger_than_the_staging_buffer_is_read_in_pieces() {
    for device in devices() {
        let (model, tensor) = Model::counting(&device, [3, 301, 1001]);
        let view = tensor.slice([0..3, 1..301, 990..1001]).unwrap().flip(1).unwrap();
        let expected = model.rearranged([11, 3, 300], |[k, i, j]| [i, 300 - j, 990 + k]);
        assert_eq!(view.permute([2, 0, 1]).unwrap().to_vec().unwrap(), expected.elements);
    }
}

#[test]
fn every_element_type_makes_the_round_trip() {
    fn check<T: Element + PartialEq + Debug>(value: T, zero: T) {
        for device in devices() {
            let x = Tensor::from_slice(&device, &[value, zero, zero], [3]).unwrap();
            assert_eq!(x.flip(0).unwrap().to_vec().unwrap(), [zero, zero, value]);
            assert_eq!(Tensor::<T, 1>::zeros(&device, [2]).unwrap().to_vec().unwrap(), [zero; 2]);
        }
    }
    macro_rules! check_numbers {
        ($($ty:ty)*) => { $(check(<$ty>::MAX, <$ty>::default());)* };
    }
    check_numbers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize f16 bf16 f32 f64);
    check(true, false);
    check(Particle { kind: 7, mass: 1.5 }, Particle { kind: 0, mass: 0.0 });
}

#[test]
fn ranks_run_from_zero_to_eight() -> Result<(), Error> {
    for device in devices() {
        let scalar = Tensor::from_slice(&device, &[5_u8], [])?;
        assert_eq!((scalar.len(), scalar.reshape([1; 8])?.reshape([])?.to_vec()?), (1, vec![5]));
        let empty = Tensor::<f32, 2>::zeros(&device, [0, 4])?;
        assert!(empty.is_empty() && empty.flip(0)?.reshape([7, 0])?.to_vec()?.is_empty());
    }
    Ok(())
}

#[test]
fn writable_views_chain_and_reborrow() -> Result<(), Error> {
    let mut x = Tensor::from_slice(&Device::cpu(), &[0, 1, 2, 3, 4, 5], [6])?;
    let mut view = x.view_mut().reshape([2, 3])?.flip(1)?.permute([1, 0])?.slice([1.., 0..])?;
    assert_eq!(view.slice_mut([0..=0, 0..=1])?.to_vec()?, [1, 4]);
    assert_eq!((view.strides(), view.to_vec()?), ([-1, 3], vec![1, 4, 0, 3]));
    Ok(())
}

#[test]
fn buffers_are_aligned_to_a_cache_line() {
    for device in devices() {
        let tensors: Vec<_> =
            (1..40).map(|n| Tensor::<u8, 1>::zeros(&device, [n]).unwrap()).collect();
        assert!(tensors.iter().all(|x| raw::address(x).is_multiple_of(64)));
    }
}

#[test]
fn bad_sizes_are_errors() {
    for device in devices() {
        let zeros = |shape| Tensor::<f32, 3>::zeros(&device, shape);
        assert_error!(zeros([usize::MAX, 2, 1]), Error::TooLarge { .. }, "too large");
        assert_error!(zeros([0, 1 << 40, 1 << 40]), Error::TooLarge { .. }, "too large");
        assert_error!(zeros([1 << 61, 1, 1]), Error::TooLarge { .. }, "4-byte");
        assert_error!(zeros([(1 << 61) - 1, 1, 1]), Error::OutOfMemory { .. }, device.name());
        assert_error!(
            zeros([1 << 58, 1, 1]),
            Error::OutOfMemory { .. },
            "1152921504606846976 bytes"
        );
        let short = Tensor::from_slice(&device, &[1, 2, 3], [2, 2]);
        assert_error!(short, Error::DataLength { expected: 4, found: 3, .. }, "[2, 2]");
    }
}

#[test]
fn bad_views_are_errors() {
    let x = Tensor::<f32, 2>::zeros(&Device::cpu(), [2, 3]).unwrap();
    let (start, end) = (2, 1);
    assert_error!(x.slice([0..2, 1..4]), Error::Slice { axis: 1, .. }, "1..4");
    assert_error!(x.slice([start..end, 0..3]), Error::Slice { axis: 0, .. }, "2..1");
    assert_error!(x.slice([0..=1, 0..=usize::MAX]), Error::Slice { axis: 1, .. }, "extent is 3");
    assert_error!(x.permute([0, 0]), Error::Permutation { .. }, "[0, 0]");
    assert_error!(x.permute([0, 2]), Error::Permutation { .. }, "0..2");
    assert_error!(x.flip(2), Error::Axis { axis: 2, rank: 2 }, "axis 2");
    assert_error!(x.reshape([7]), Error::ReshapeLength { .. }, "[2, 3] to [7]");
    // Their product wraps to 6.
    assert_error!(x.reshape([2, (1 << 63) + 3]), Error::TooLarge { .. }, "too large");
}
