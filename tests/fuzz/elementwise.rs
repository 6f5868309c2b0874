//! Every elementwise op on every type, at edge values and random ones, against [`Scalar`].

use std::any::TypeId;

use fastrand::Rng;
use tile_ir::math::MathFn;
use tile_ir::{
    BinaryOp, Builder, CompareOp, Dtype, Kernel, OpKind, Param, ParamId, ParamKind, Scalar, Shape,
    UnaryOp, Value, Window,
};
use tile_runtime::{Argument, Call, Device, KernelCache, LaunchOptions, Target, Tensor};

use crate::approximate;
use crate::judges::may_flush;

const TILE: usize = 256;

/// The ops whose operands can all be of `dtype`, and how many each takes.
fn ops(dtype: Dtype) -> Vec<(OpKind, usize)> {
    let mut ops = Vec::new();
    ops.extend(
        UnaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| (OpKind::Unary(op), 1)),
    );
    ops.extend(
        MathFn::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| (OpKind::Math(op), op.arity())),
    );
    ops.extend(
        BinaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|&op| (OpKind::Binary(op), 2)),
    );
    ops.extend(CompareOp::ALL.iter().map(|&op| (OpKind::Compare(op), 2)));
    ops.extend(Dtype::ALL.iter().map(|&to| (OpKind::Cast(to), 1)));
    ops.extend(dtype.is_float().then_some((OpKind::MulAdd, 3)));
    ops.extend((dtype == Dtype::Bool).then_some((OpKind::Select, 3)));
    ops
}

fn edge_values(dtype: Dtype, rng: &mut Rng) -> Vec<Scalar> {
    let (least, greatest) = dtype.int_range();
    // Some lie just past halfway between two narrow floats, where rounding twice goes wrong.
    let wholes = [
        0,
        1,
        -1,
        2,
        3,
        -7,
        31,
        32,
        65,
        255,
        least,
        greatest,
        greatest / 2,
        (1 << 30) + (1 << 22) + 1,
        (1 << 62) + (1 << 54) + 1,
        -(1 << 62) - (1 << 54) - 1,
    ];
    let mut values: Vec<_> =
        wholes.into_iter().map(|value| Scalar::from_int(dtype, value)).collect();
    if dtype.is_float() {
        let tiny = 2_f64.powi(-40);
        let floats = [
            -0.0,
            0.5,
            -2.5,
            0.1,
            88.5,
            -100.0,
            65520.0,
            3e9,
            -1e19,
            1e300,
            1.0 + 2_f64.powi(-8) + tiny,
            1.0 + 2_f64.powi(-11) + tiny,
            f64::INFINITY,
            f64::NEG_INFINITY,
            f64::NAN,
        ];
        values.extend(floats.map(|value| Scalar::from_f64(dtype, value)));
        values.extend([1, 3].map(|subnormal| Scalar::from_bits(dtype, subnormal)));
    }
    values.extend((0..6).map(|_| Scalar::from_bits(dtype, rng.u64(..))));
    values
}

/// The unsigned type that holds the bits of a `dtype`.
fn bits_type(dtype: Dtype) -> Dtype {
    [Dtype::U8, Dtype::U16, Dtype::U32, Dtype::U64][dtype.size().ilog2() as usize]
}

fn reinterpret(b: &mut Builder, tile: Value, to: Dtype) -> Value {
    let has_bool = [b.kernel().dtype(tile), to].contains(&Dtype::Bool);
    b.value(if has_bool { OpKind::Cast(to) } else { OpKind::Bitcast(to) }, &[tile])
}

fn row_window(b: &mut Builder, tensor: ParamId, row: usize) -> Vec<Value> {
    let (block, width) = (b.value(OpKind::BlockId(0), &[]), b.index(TILE as u64));
    let origins = [b.index(row as u64), b.binary(BinaryOp::Mul, block, width)];
    let [extents, strides] = [OpKind::Extent, OpKind::Stride]
        .map(|kind| [0, 1].map(|axis| b.value(kind(tensor, axis), &[])));
    Window {
        offset: b.constant(Scalar::from_int(Dtype::I64, 0)),
        origins: &origins,
        extents: &extents,
        strides: &strides,
    }
    .operands()
}

/// Reads three rows of operands' bits, and writes a row of results' bits for each op.
fn kernel(dtype: Dtype) -> Kernel {
    let mut b = Builder::new("every_op");
    let [input, output] = [false, true].map(|writable| {
        b.param(Param {
            name: format!("writable_{writable}"),
            dtype: Dtype::U64,
            kind: ParamKind::Tensor { rank: 2, writable },
        })
    });
    let operands = [0, 1, 2].map(|row| {
        let window = row_window(&mut b, input, row);
        let wide = b.value(OpKind::Load(input, Shape::new(&[1, TILE]).unwrap()), &window);
        let bits = b.value(OpKind::Cast(bits_type(dtype)), &[wide]);
        reinterpret(&mut b, bits, dtype)
    });
    for (row, (kind, count)) in ops(dtype).into_iter().enumerate() {
        let result = b.value(kind, &operands[..count]);
        let bits = bits_type(b.kernel().dtype(result));
        let bits = reinterpret(&mut b, result, bits);
        let mut operands = row_window(&mut b, output, row);
        operands.push(b.value(OpKind::Cast(Dtype::U64), &[bits]));
        b.op(OpKind::Store(output), &operands, &[]);
    }
    b.finish()
}

#[test]
fn every_op_means_what_the_constant_folder_says() {
    if std::env::var_os("TILE_DEVICE").is_some() {
        return check_every_op(Device::best().unwrap());
    }
    let simulated =
        [Target::Sm80, Target::Sm90a].map(|target| Device::simulated(target, 0).unwrap());
    [Device::cpu()].into_iter().chain(simulated).for_each(check_every_op);
}

fn check_every_op(device: Device) {
    let mut rng = Rng::with_seed(1);
    for &dtype in Dtype::ALL {
        let values = edge_values(dtype, &mut rng);
        let pairs = values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y)));
        let cases: Vec<_> = pairs.map(|(x, y)| [x, y, *rng.choice(&values).unwrap()]).collect();
        let bits: Vec<_> =
            (0..3).flat_map(|row| cases.iter().map(move |case| case[row].bits())).collect();
        let input = Tensor::from_slice(&device, &bits, [3, cases.len()]).unwrap();
        let mut output = Tensor::<u64, 2>::zeros(&device, [ops(dtype).len(), cases.len()]).unwrap();
        let arguments = [Argument::tensor(&input), Argument::tensor_mut(&mut output)];
        let (cache, trace) = (&KernelCache::new(), || Ok(kernel(dtype)));
        let call = Call {
            cache,
            instance: TypeId::of::<()>(),
            constants: (),
            arguments: &arguments,
            trace,
        };
        // SAFETY: each window is a whole tensor's, and the cache is this call's alone.
        unsafe { call.launch(&LaunchOptions::new([cases.len().div_ceil(TILE)])) }.unwrap();

        for ((kind, count), row) in
            ops(dtype).into_iter().zip(output.to_vec().unwrap().chunks(cases.len()))
        {
            for (case, &bits) in cases.iter().zip(row) {
                let expected = Scalar::evaluate(kind, &case[..count]).unwrap();
                let got = Scalar::from_bits(expected.dtype(), bits);
                let both_nan = expected.to_f64().is_nan() && got.to_f64().is_nan();
                let may_differ =
                    case[..count].iter().chain([&expected]).any(|&x| may_flush(&device, x));
                assert!(
                    got == expected
                        || both_nan
                        || may_differ
                        || approximate::allows(kind, case, got),
                    "{kind:?} of {:?} is {got:?}, not {expected:?}",
                    &case[..count]
                );
            }
        }
    }
}
