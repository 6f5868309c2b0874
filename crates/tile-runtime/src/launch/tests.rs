//! Signatures, the bound on variants, and the filling of slots.

use std::cell::Cell;

use half::f16;
use tile_ir::facts::{IntFacts, LaunchFacts};

use super::signature::{GridClass, Signature};
use super::variants::{Cause, MAX_VARIANTS, Variants};
use super::{Argument, Traced};
use crate::{Device, Element, ElementType, Tensor, View};

#[derive(Clone, Copy)]
#[repr(C)]
struct Triple([f16; 3]);

// SAFETY: three `f16`s and no padding.
unsafe impl Element for Triple {
    const TYPE: &'static ElementType = &ElementType::Compound {
        size: 6,
        parts: &[(0, f16::TYPE), (2, f16::TYPE), (4, f16::TYPE)],
    };
}

/// A kernel that loads tiles of these shapes from a matrix of `T`.
fn loading<T: Element>(x: &Tensor<T, 2>, tiles: &[[usize; 2]]) -> Traced {
    let mut text = String::from("kernel k\n");
    for (index, field) in T::TYPE.fields().iter().enumerate() {
        text += &format!("param x{index}: tensor<{}, 2>\n", field.dtype);
    }
    let dtype = T::TYPE.fields()[0].dtype;
    let loads: String =
        tiles.iter().map(|tile| format!("%t: {dtype}{tile:?} = load x0[0, 0]\n")).collect();
    let kernel = tile_ir::text::parse(&format!("{text}{{\n{loads}}}")).unwrap();
    Traced::new(kernel, &[Argument::tensor(x)]).unwrap()
}

fn signature<T: Element>(traced: &Traced, x: &Tensor<T, 2>, grid: [u64; 3]) -> Signature {
    let mut signature = Signature::new(GridClass::of(grid, grid.iter().product()));
    signature.describe_for_gpu(&[Argument::tensor(x)], &traced.tiles);
    signature
}

fn facts<T: Element>(x: &Tensor<T, 2>, tiles: &[[usize; 2]], grid: [u64; 3]) -> LaunchFacts {
    let traced = loading(x, tiles);
    signature(&traced, x, grid).facts(&traced.kernel, &traced.bindings)
}

fn matrix<T: Element>(shape: [usize; 2]) -> Tensor<T, 2> {
    Tensor::zeros(&Device::cpu(), shape).unwrap()
}

fn small(multiple: u64) -> IntFacts {
    IntFacts::between(0, (i32::MAX as u64 / multiple * multiple).into()).multiple_of(multiple)
}

#[test]
fn a_dense_matrix_is_aligned_small_and_whole_where_its_tiles_divide_it() {
    let x = &facts(&matrix::<f16>([300, 256]), &[[128, 64]], [1; 3]).tensors[0];
    assert_eq!(x.alignment, 16);
    assert_eq!(x.extents, [small(1), small(64)]);
    assert_eq!(x.strides, [small(8), IntFacts::exactly(1)]);
}

#[test]
fn a_ragged_unit_axis_keeps_its_power_of_two() {
    let extents =
        |shape| facts(&matrix::<f32>(shape), &[[32, 32]], [1; 3]).tensors[0].extents.clone();
    assert_eq!(extents([40, 40]), [small(1), small(4)]);
    assert_eq!(extents([64, 34]), [small(32), small(2)]);
}

#[test]
fn an_extent_is_whole_only_for_all_its_tiles_together() {
    let rows = |n| facts(&matrix::<f32>([n, 4]), &[[4, 4], [6, 4]], [1; 3]).tensors[0].extents[0];
    assert_eq!([rows(24), rows(18)], [small(12), small(1)]);
}

#[test]
fn views_change_alignment_and_strides() {
    let x = matrix::<f32>([8, 6]);
    let of = |view: View<'_, f32, 2>| facts(&view, &[[4, 4]], [1; 3]).tensors.remove(0);
    assert_eq!(of(x.slice([0..8, 1..6]).unwrap()).alignment, 4);
    assert_eq!(of(x.slice([1..8, 0..6]).unwrap()).alignment, 8);
    assert_eq!(of(x.permute([1, 0]).unwrap()).strides, [IntFacts::exactly(1), small(2)]);
    assert!(of(x.flip(0).unwrap()).strides[0].min() < 0);
}

#[test]
fn the_stride_of_an_axis_of_one_makes_no_variant() {
    let (wide, odd, usual) = (matrix::<f32>([4, 64]), matrix([4, 37]), matrix::<f32>([5, 32]));
    let traced = loading(&usual, &[[1, 32]]);
    for row in [wide.slice([0..1, 0..32]), odd.slice([0..1, 0..32]).unwrap().flip(0)] {
        assert!(signature(&traced, &row.unwrap(), [1; 3]) == signature(&traced, &usual, [5, 1, 1]));
    }
}

#[test]
fn extents_and_strides_are_small_only_below_2_to_the_31() {
    // With no elements, these need no memory.
    let of = |shape| facts(&matrix::<u8>(shape), &[], [1; 3]).tensors.remove(0);
    assert_eq!(of([0, (1 << 31) - 1]).extents[1], small(1));
    assert_eq!(of([0, 1 << 31]).extents[1].max(), i64::MAX.into());
    let stride = |n| {
        let x = Tensor::<u8, 3>::zeros(&Device::cpu(), [2, 0, n]).unwrap();
        let kernel = tile_ir::text::parse("kernel k param x: tensor<u8, 3> {}").unwrap();
        let arguments = [Argument::tensor(&x)];
        let traced = Traced::new(kernel, &arguments).unwrap();
        let mut signature = Signature::new(GridClass::ANY);
        signature.describe_for_gpu(&arguments, &traced.tiles);
        signature.facts(&traced.kernel, &traced.bindings).tensors[0].strides[0]
    };
    assert_eq!(stride((1 << 31) - 1), small(1));
    assert!(stride(1 << 31).max() >= 1 << 31);
}

#[test]
fn a_grid_is_known_by_its_trailing_ones_and_its_size() {
    let of = |grid| facts(&matrix::<u8>([1, 1]), &[], grid);
    let (one, few) = (IntFacts::exactly(1), IntFacts::between(1, i32::MAX.into()));
    assert_eq!(of([1, 1, 1]).grid, [few, one, one]);
    assert_eq!(of([1, 7, 1]).grid, [few, few, one]);
    assert_eq!(of([(1 << 31) - 1, 1, 1]).blocks, few);
    assert_eq!(of([1 << 16, 1, 1 << 15]).blocks, LaunchFacts::default().blocks);
}

fn random_launch<'a, T: Element>(
    rng: &mut fastrand::Rng,
    x: &'a Tensor<T, 2>,
) -> (View<'a, T, 2>, [u64; 3]) {
    let ranges = x.shape().map(|extent| {
        let start = rng.usize(0..4) << rng.usize(0..3);
        start..start + rng.choice([0, 1, 2, 4, 6, 8, 12, 13]).unwrap().min(extent - start)
    });
    let mut view = x.slice(ranges).unwrap();
    if rng.bool() {
        view = view.permute([1, 0]).unwrap();
    }
    if rng.u8(0..4) == 0 {
        view = view.flip(rng.usize(0..2)).unwrap();
    }
    (view, [(); 3].map(|()| rng.choice([1, 1, 1, 5, 1 << 20]).unwrap()))
}

fn assert_true_of<T: Element>(
    assumed: &Signature,
    traced: &Traced,
    x: &Tensor<T, 2>,
    grid: [u64; 3],
) {
    let holds = |facts: IntFacts, value: i128| {
        let divides = value.unsigned_abs().is_multiple_of(facts.divisor().into());
        assert!((facts.min()..=facts.max()).contains(&value) && divides, "{value} {facts:?}");
    };
    let (facts, arguments) =
        (assumed.facts(&traced.kernel, &traced.bindings), [Argument::tensor(x)]);
    for (tensor, binding) in facts.tensors.iter().zip(&traced.bindings) {
        assert!(binding.address(&arguments).is_multiple_of(tensor.alignment as u64));
        for axis in 0..2 {
            holds(tensor.extents[axis], x.dim(axis) as i128);
            holds(tensor.strides[axis], binding.stride(&arguments, axis).into());
        }
    }
    (0..3).for_each(|axis| holds(facts.grid[axis], grid[axis].into()));
    holds(facts.blocks, grid.iter().product::<u64>().into());
}

fn check_random_launches<T: Element>() {
    let mut rng = fastrand::Rng::with_seed(7);
    let matrices = [[26, 32], [26, 30], [26, 27]].map(matrix::<T>);
    let traced = loading(&matrices[0], &[[4, 6]]);
    let (variants, compiled) = (Variants::new(), Cell::new(0));
    let mut borrowed = 0;
    for round in 0..3000 {
        let (view, grid) = random_launch(&mut rng, &matrices[round % 3]);
        let own = signature(&traced, &view, grid);
        let compile = |signature: &Signature, _: Cause<'_>| {
            compiled.set(compiled.get() + 1);
            Ok(signature.clone())
        };
        let chosen = variants.get(&own, compile).unwrap();
        assert_true_of(&own, &traced, &view, grid);
        assert_true_of(chosen, &traced, &view, grid);
        borrowed += usize::from(*chosen != own && *chosen != own.general());
    }
    assert_eq!(compiled.get(), MAX_VARIANTS + 1);
    assert!(borrowed > 100, "only {borrowed} launches used another's variant");
}

#[test]
fn variants_are_bounded_and_assume_nothing_false() {
    check_random_launches::<u8>();
    check_random_launches::<f32>();
    check_random_launches::<f64>();
    check_random_launches::<Triple>();
}

#[cfg(feature = "sim")]
#[test]
fn each_turn_of_a_launch_gets_every_slot() {
    use tile_codegen::{GpuCode, Slot, SlotSource};

    use crate::{Compiled, Schedule, Target};

    // Block `b` stores `b + scalar + extent + grid` to `y[b]`.
    let text = ".version 7.0 .target sm_80 .address_size 64
        .entry k(.param .u32 scalar, .param .u64 y, .param .s32 stride, .param .u64 first,
                 .param .u32 extent, .param .u32 grid) {
            .reg .b32 %r<4>; .reg .b64 %d<2>;
            ld.param.u64 %d0, [first]; cvt.u32.u64 %r0, %d0;
            mov.u32 %r1, %ctaid.x; add.u32 %r0, %r0, %r1;
            ld.param.s32 %r1, [stride]; mul.lo.s32 %r1, %r1, %r0; mul.wide.s32 %d1, %r1, 4;
            ld.param.u64 %d0, [y]; add.s64 %d0, %d0, %d1;
            ld.param.u32 %r1, [scalar]; add.u32 %r0, %r0, %r1;
            ld.param.u32 %r1, [extent]; add.u32 %r0, %r0, %r1;
            ld.param.u32 %r1, [grid]; add.u32 %r0, %r0, %r1;
            st.global.u32 [%d0], %r0;
        }";
    let kernel =
        tile_ir::text::parse("kernel k param s: u16 param y: mut tensor<u32, 1> {}").unwrap();
    let [scalar, y] = [0, 1].map(|index| kernel.params().nth(index).unwrap().0);
    let slots = [
        (SlotSource::Scalar(scalar), 4),
        (SlotSource::Address(y), 8),
        (SlotSource::Stride(y, 0), 4),
        (SlotSource::FirstBlock, 8),
        (SlotSource::Extent(y, 0), 4),
        (SlotSource::Grid(1), 4),
    ];
    let code = GpuCode {
        features: Default::default(),
        maps: Vec::new(),
        cluster: [1, 1],
        target: Target::Sm80,
        spirv: None,
        text: text.into(),
        entry: "k".into(),
        threads: 1,
        shared_bytes: 100_000,
        slots: slots.map(|(source, bytes)| Slot { source, bytes }).into(),
        schedule: Schedule::default(),
    };
    let compiled = Compiled::new(kernel.clone(), None, code);

    let device = Device::simulated(Target::Sm80, 0).unwrap();
    let mut output = Tensor::<u32, 1>::zeros(&device, [11]).unwrap();
    let mut reversed = output.view_mut().flip(0).unwrap();
    let arguments = [Argument::scalar(&40_000_u16), Argument::tensor_mut(&mut reversed)];
    let bindings = Traced::new(kernel, &arguments).unwrap().bindings;
    let gpu = device.gpu().unwrap();
    let (entry, stream) = (compiled.load(&device, gpu).unwrap(), gpu.default_lane.stream);
    // SAFETY: the ten blocks store to ten of the view's elements.
    let launched = unsafe {
        compiled.in_turns::<4>(gpu, &bindings, &arguments, ([2, 5, 1], 10), |geometry, params| {
            gpu.launch(stream, entry, geometry, params)
        })
    };
    launched.unwrap();
    let expected: Vec<u32> = [0].into_iter().chain((40_016..40_026).rev()).collect();
    assert_eq!(output.to_vec().unwrap(), expected);
}
