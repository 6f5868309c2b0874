//! A launcher that knows only the two exported files, as one in another language would.

use std::fs;

use serde_json::Value;
use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel::raw::{self, Function, Geometry};

use crate::{Outcome, assert_error, gpu};

#[tile_kernel]
fn scale(x: &Tensor<f32, 2>, factor: f32, y: &mut Tensor<f32, 2>) {
    let (i, j) = (block_id(0), block_id(1));
    y.store([i, j], x.load([i, j], [4, 8]) * factor);
}

/// A scalar's bits or a tensor's address, and its extents and strides.
struct Given(u64, Vec<i64>, Vec<i64>);

fn given(tensor: &Tensor<f32, 2>) -> Given {
    let (extents, strides) = (tensor.shape().map(|n| n as i64), tensor.strides().map(|n| n as i64));
    Given(raw::address(tensor), extents.into(), strides.into())
}

fn number(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn all_within(values: &[i64], bounds: &Value) -> bool {
    values.iter().enumerate().all(|(axis, &value)| {
        let bound = |name| bounds[axis][name].as_number().unwrap().as_i128().unwrap();
        (bound("min")..=bound("max")).contains(&value.into())
            && i128::from(value) % bound("multiple_of") == 0
    })
}

/// The bytes of each parameter, if the arguments and the grid meet the preconditions.
fn parameters(json: &Value, arguments: &[Given], grid: [i64; 3]) -> Option<Vec<Vec<u8>>> {
    let agrees = |(&extent, other): (&i64, &Value)| {
        other.is_null() || arguments[number(&other["argument"])].1[number(&other["axis"])] == extent
    };
    let suits = |(Given(address, extents, strides), wanted): (&Given, &Value)| {
        wanted["kind"] == "scalar"
            || address % number(&wanted["alignment"]) as u64 == 0
                && all_within(extents, &wanted["extents"])
                && all_within(strides, &wanted["strides"])
                && extents.iter().zip(wanted["equal_extents"].as_array().unwrap()).all(agrees)
    };
    let bytes = |parameter: &Value| {
        let (argument, axis) =
            (|| &arguments[number(&parameter["argument"])], || number(&parameter["axis"]));
        let value = match parameter["source"].as_str().unwrap() {
            "address" | "scalar" => argument().0 as i64,
            "extent" => argument().1[axis()],
            "stride" => argument().2[axis()],
            "grid" => grid[axis()],
            other => panic!("one launch holds the grid, so there is no {other}"),
        };
        value.to_le_bytes()[..number(&parameter["bytes"])].to_vec()
    };
    (all_within(&grid, &json["grid"])
        && arguments.iter().zip(json["arguments"].as_array()?).all(suits))
    .then(|| json["parameters"].as_array().unwrap().iter().map(bytes).collect())
}

#[test]
fn an_export_alone_launches_on_other_sizes() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let example = || Tensor::<f32, 2>::zeros(&Device::cpu(), [5, 8]);
    let code = compile!(scale(&example()?, 0.0, &mut example()?), target = Target::Sm80)?;
    code.export(folder.path().join("scale.v1"))?;
    assert_error!(code.export(folder.path().join("no/folder")), Error::File { .. }, "folder.ptx");

    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let (ptx, json) = (read("scale.v1.ptx"), read("scale.v1.json").parse::<Value>().unwrap());
    assert!(json["version"] == 1 && json["arguments"][2]["kind"] == "output");
    let device = match gpu() {
        vulkan if vulkan.vulkan_profile().is_some() => Device::simulated(Target::Sm80, 0)?,
        device => device,
    };
    let values = Vec::from_iter((0..7 * 24).map(|n| n as f32));
    let (x, y) = (Tensor::from_slice(&device, &values, [7, 24])?, Tensor::zeros(&device, [7, 24])?);
    let with = |x| {
        parameters(
            &json,
            &[given(x), Given(3_f32.to_bits().into(), vec![], vec![]), given(&y)],
            [2, 3, 1],
        )
    };
    let (ragged, transposed) = (x.slice([0..7, 0..20])?, x.permute([1, 0])?);
    assert!(with(&ragged).is_none() && with(&transposed).is_none());
    let shorter = x.slice([0..6, 0..24])?;
    assert!(with(&shorter).is_none());

    let (params, shared_bytes) = (with(&x).unwrap(), number(&json["shared_bytes"]) as u32);
    let function = Function::load(&device, &ptx, json["entry"].as_str().unwrap(), shared_bytes)?;
    let geometry =
        Geometry { grid: [6, 1, 1], block: [number(&json["threads"]) as u32, 1, 1], shared_bytes };
    // SAFETY: the preconditions hold, and nothing else uses `y`.
    unsafe { function.launch(geometry, &Vec::from_iter(params.iter().map(Vec::as_slice)))? };
    assert_eq!(y.to_vec()?, Vec::from_iter(values.iter().map(|x| x * 3.0)));
    Ok(())
}
