//! Products of small whole numbers, whose sums every type of accumulator holds exactly.

use tile_kernel::prelude::*;
use tile_ops::{
    Activation, Fused, Int4Weights, WeightOf, batched_matmul, fused_matmul, gated_matmul,
    grouped_matmul, int4_matmul, matmul, matvec,
};

use crate::harness::Placement::{self, Dense, Offset, Pitched, Reversed, Sliced, Transposed};
use crate::harness::{Array, Guarded, Outcome, Value, on_each_device};
use crate::reference::{activated, refusal, uniform};

fn check_matmul<A: Value + Number, B: Value + WeightOf<A>, C: Value + Number>(
    device: &Device,
    [m, k, n]: [usize; 3],
    placements: [Placement; 3],
) -> Outcome {
    let (a, b) = (Array::integers([m, k], 4, 1), Array::integers([k, n], 4, 2));
    let mut left = Guarded::<A, 2>::input(device, &a, placements[0]);
    let mut right = Guarded::<B, 2>::input(device, &b, placements[1]);
    let mut c = Guarded::<C, 2>::output(device, [m, n], placements[2]);
    matmul(&left.view(), &right.view(), &mut c.view())?;
    c.assert_equals(&a.times(&b), (k, placements));
    Ok(())
}

#[test]
fn every_shape() -> Outcome {
    let shapes = [[1, 1, 1], [1, 1100, 37], [3, 700, 70], [67, 35, 71], [130, 72, 264]];
    let empty = [[0, 5, 7], [5, 0, 7], [5, 7, 0], [1, 0, 7]];
    on_each_device(|device| {
        for (shape, b) in shapes.into_iter().flat_map(|it| [(it, Dense), (it, Transposed)]) {
            check_matmul::<f16, f16, f16>(device, shape, [Dense, b, Dense])?;
        }
        empty.into_iter().try_for_each(|it| check_matmul::<f16, f16, f16>(device, it, [Dense; 3]))
    })
}

#[test]
fn any_views() -> Outcome {
    on_each_device(|device| {
        for placements in [[Transposed; 3], [Reversed, Sliced, Offset], [Pitched; 3]] {
            check_matmul::<f16, f16, f16>(device, [40, 56, 24], placements)?;
            check_matmul::<f16, f16, f16>(device, [1, 56, 24], placements)?;
        }
        Ok(())
    })
}

#[test]
fn every_pair_of_types() -> Outcome {
    on_each_device(|device| {
        for shape in [[1, 150, 21], [70, 144, 40]] {
            let weights = [Dense, Transposed, Dense];
            check_matmul::<bf16, bf16, f32>(device, shape, weights)?;
            check_matmul::<f32, bf16, f32>(device, shape, weights)?;
            check_matmul::<f64, f64, f64>(device, shape, weights)?;
            check_matmul::<i8, i8, i32>(device, shape, weights)?;
            check_matmul::<e4m3, e4m3, bf16>(device, shape, weights)?;
            check_matmul::<f16, i8, f16>(device, shape, weights)?;
            check_matmul::<bf16, e5m2, f32>(device, shape, weights)?;
        }
        Ok(())
    })
}

#[test]
fn a_matrix_times_a_vector() -> Outcome {
    on_each_device(|device| {
        let (weights, x) = (Array::integers([45, 576], 4, 1), Array::integers([576, 1], 4, 2));
        let mut matrix = Guarded::<bf16, 2>::input(device, &weights, Dense);
        let mut vector = Guarded::<f32, 1>::input(device, &Array::new([576], &*x.data), Dense);
        let mut y = Guarded::<f32, 1>::output(device, [45], Dense);
        matvec(&matrix.view(), &vector.view(), &mut y.view())?;
        y.assert_equals(&Array::new([45], weights.times(&x).data), ());
        Ok(())
    })
}

#[test]
fn batches_with_either_side_shared() -> Outcome {
    on_each_device(|device| {
        // The last is long enough to be split.
        for (of_a, of_b, k) in [(3, 3, 40), (1, 3, 40), (3, 1, 40), (0, 1, 40), (2, 2, 2000)] {
            let (a, b) = (Array::integers([of_a, 5, k], 2, 1), Array::integers([of_b, k, 9], 2, 2));
            let shape = [if of_a == 1 { of_b } else { of_a }, 5, 9];
            let expected = Array::from_fn(shape, |[at, i, j]| {
                (0..k).map(|l| a[[at % of_a, i, l]] * b[[at % of_b, l, j]]).sum()
            });
            let mut a = Guarded::<f16, 3>::input(device, &a, Dense);
            let mut b = Guarded::<f16, 3>::input(device, &b, Pitched);
            let mut c = Guarded::<f16, 3>::output(device, shape, Dense);
            batched_matmul(&a.view(), &b.view(), &mut c.view())?;
            c.assert_equals(&expected, (of_a, of_b));
        }
        Ok(())
    })
}

#[test]
fn everything_fused_whole_and_split() -> Outcome {
    use Activation::{Gelu, GeluTanh, Identity, Relu, Silu};
    let cases =
        [(19, 1, Gelu), (19, 3, Silu), (1, 1, GeluTanh), (1, 2, Relu), (19, 1000, Identity)];
    on_each_device(|device| {
        for (m, splits, activation) in cases {
            let (k, n) = (1100, 37);
            let (a, b) = (Array::integers([m, k], 3, 1), Array::integers([k, n], 3, 2));
            let rows = uniform::<f32, 1>([m], 3).map(|x| x / 64.0);
            let columns = uniform::<f32, 1>([if splits == 3 { 1 } else { n }], 4);
            let bias = uniform::<f32, 1>([n], 5);
            let [residual, before] = [6, 7].map(|seed| uniform::<f32, 2>([m, n], seed));
            let product = a.times(&b);
            let expected = Array::from_fn([m, n], |[i, j]| {
                let sum = product[[i, j]] * rows[[i]] * columns[[j % columns.shape[0]]] + bias[[j]];
                activated(sum, activation) + residual[[i, j]] + before[[i, j]]
            });
            let [mut a, mut b] = [(&a, Dense), (&b, Transposed)]
                .map(|(it, placement)| Guarded::<i8, 2>::input(device, it, placement));
            let [mut rows, mut columns, mut bias] =
                [&rows, &columns, &bias].map(|it| Guarded::<f32, 1>::input(device, it, Dense));
            let mut residual = Guarded::<f32, 2>::input(device, &residual, Dense);
            let mut c = Guarded::<f32, 2>::in_place(device, &before, Dense);
            let fused = Fused {
                row_scales: Some(&rows.view()),
                column_scales: Some(&columns.view()),
                bias: Some(&bias.view()),
                activation,
                residual: Some(&residual.view()),
                accumulate: true,
                splits: Some(splits),
            };
            fused_matmul(&a.view(), &b.view(), &mut c.view(), fused)?;
            c.assert_close(&expected, 1e-6, 1e-6, (splits, activation));
        }
        Ok(())
    })
}

#[test]
fn a_split_product_repeats_exactly_in_a_graph() -> Outcome {
    on_each_device(|device| {
        let [a, b] = [[4, 1500], [1500, 24]].map(|shape| {
            let values = uniform::<f32, 2>(shape, 1).data.into_iter().map(|x| x as f32);
            Tensor::from_slice(device, &values.collect::<Vec<_>>(), shape)
        });
        let (a, b, mut c) = (a?, b?, Tensor::<f32, 2>::zeros(device, [4, 24])?);
        let fused = Fused { splits: Some(5), ..Fused::default() };
        Queue::new(device)?.scope(|| fused_matmul(&a, &b, &mut c, fused))?;
        let buffers = (&a, &b, Tensor::zeros(device, [4, 24])?);
        let mut graph = Graph::record(device, buffers, |(a, b, c)| fused_matmul(a, b, c, fused))?;
        for _ in 0..2 {
            graph.replay()?;
            assert_eq!(graph.buffers().2.to_vec()?, c.to_vec()?);
        }
        assert!(!c.to_vec()?.contains(&0.0));
        Ok(())
    })
}

#[test]
fn gated() -> Outcome {
    on_each_device(|device| {
        for [m, k, n] in [[1, 200, 37], [70, 72, 100], [0, 8, 8]] {
            let a = Array::integers([m, k], 2, 1).map(|x| x / 8.0);
            let [gate, up] = [2, 3].map(|seed| Array::integers([k, n], 2, seed));
            let (gates, ups) = (a.times(&gate), a.times(&up));
            let expected =
                Array::from_fn([m, n], |at| activated(gates[at], Activation::Silu) * ups[at]);
            let mut a = Guarded::<bf16, 2>::input(device, &a, Dense);
            let [mut gate, mut up] =
                [&gate, &up].map(|it| Guarded::<bf16, 2>::input(device, it, Transposed));
            let mut c = Guarded::<f32, 2>::output(device, [m, n], Dense);
            gated_matmul(&a.view(), &gate.view(), &up.view(), &mut c.view(), Activation::Silu)?;
            c.assert_close(&expected, 0.0, 1e-6, k);
        }
        Ok(())
    })
}

#[test]
fn four_bit_weights() -> Outcome {
    // Groups within a tile and over several, a last group and a last byte that are not full.
    let cases: [([usize; 3], usize, bool); 6] = [
        ([1, 2300, 21], 32, true),
        ([1, 77, 21], 1024, false),
        ([9, 1100, 40], 512, true),
        ([70, 256, 72], 32, false),
        ([5, 77, 21], 8, true),
        ([5, 0, 21], 8, false),
    ];
    on_each_device(|device| {
        for ([m, k, n], group, has_zeros) in cases {
            let fields = Array::integers([n, k + 1], 100, 1).map(|x| x.rem_euclid(16.0));
            let bytes = |[j, at]: [usize; 2]| fields[[j, 2 * at]] + 16.0 * fields[[j, 2 * at + 1]];
            let (packed, groups) = (Array::from_fn([n, k.div_ceil(2)], bytes), k.div_ceil(group));
            let scales = Array::integers([n, groups], 5, 2).map(|x| x / 4.0);
            let zeros = Array::integers([n, groups], 3 * i32::from(has_zeros), 3).map(|x| x + 8.0);
            let b = Array::from_fn([k, n], |[l, j]| {
                (fields[[j, l]] - zeros[[j, l / group]]) * scales[[j, l / group]]
            });
            let a = Array::integers([m, k], 3, 4);
            let expected = a.times(&b);
            let mut packed = Guarded::<u8, 2>::input(device, &packed, Dense);
            let [mut a, mut scales, mut zeros] =
                [&a, &scales, &zeros].map(|it| Guarded::<f16, 2>::input(device, it, Dense));
            let (packed, scales, zeros) = (&packed.view(), &scales.view(), zeros.view());
            let weights = Int4Weights { packed, scales, zeros: has_zeros.then_some(&zeros), group };
            let mut c = Guarded::<f32, 2>::output(device, [m, n], Dense);
            int4_matmul(&a.view(), weights, &mut c.view(), Fused::default())?;
            c.assert_equals(&expected, (k, group));
        }
        Ok(())
    })
}

#[test]
fn experts_of_any_size() -> Outcome {
    let cases: [(usize, &[usize]); 5] = [
        (200, &[0, 1, 1, 150, 183, 200]),
        (90, &[70, 73, 500]),
        (3, &[0, 0, 2, 2, 2, 2, 3, 3, 3]),
        (0, &[0, 0]),
        (4, &[0]),
    ];
    on_each_device(|device| {
        for (m, starts) in cases {
            let (experts, k, n) = (starts.len() - 1, 72, 40);
            let (a, b) = (Array::integers([m, k], 4, 1), Array::integers([experts, k, n], 4, 2));
            let before = Array::integers([m, n], 4, 3);
            let expected = Array::from_fn([m, n], |[i, j]| {
                let expert = starts.windows(2).position(|it| (it[0]..it[1]).contains(&i));
                let sum = |expert| (0..k).map(|l| a[[i, l]] * b[[expert, l, j]]).sum();
                expert.map_or(before[[i, j]], sum)
            });
            let listed: Vec<_> = starts.iter().map(|&start| start as u32).collect();
            let listed = Tensor::from_slice(device, &listed, [experts + 1])?;
            let mut a = Guarded::<f16, 2>::input(device, &a, Dense);
            let mut b = Guarded::<f16, 3>::input(device, &b, Dense);
            let mut c = Guarded::<f16, 2>::in_place(device, &before, Dense);
            grouped_matmul(&a.view(), &b.view(), &listed, &mut c.view())?;
            c.assert_equals(&expected, starts);
        }
        Ok(())
    })
}

#[test]
fn a_wrong_shape_is_named() -> Outcome {
    let matrix = |shape| Tensor::<f32, 2>::zeros(&Device::cpu(), shape);
    let (a, b, mut c) = (matrix([2, 3])?, matrix([4, 3])?, matrix([2, 4])?);
    assert_eq!(
        refusal(matmul(&a, &b, &mut c)),
        "`matmul` cannot run: `b` has shape [4, 3], but must be [k, n], which is [3, 3]"
    );
    let (three, none) = (Tensor::zeros(&Device::cpu(), [3])?, Fused::default());
    for (fused, name) in [
        (Fused { bias: Some(&three), ..none }, "`bias`"),
        (Fused { row_scales: Some(&three), ..none }, "`row_scales`"),
        (Fused { residual: Some(&a), ..none }, "`residual`"),
        (Fused { splits: Some(0), ..none }, "`splits`"),
    ] {
        assert!(refusal(fused_matmul(&a, &b.t(), &mut c, fused)).contains(name));
    }
    let packed = &Tensor::zeros(&Device::cpu(), [4, 2])?;
    for (group, name) in [(24, "`group`"), (8, "`scales`")] {
        let weights = Int4Weights { packed, scales: &b, zeros: None, group };
        assert!(refusal(int4_matmul(&a, weights, &mut c, none)).contains(name));
    }
    Ok(())
}
