//! The JSON that tells any language how to launch a variant. `docs/export.md` gives its form.
//!
//! The disk cache holds the same text and reads it back, so whatever a launch needs is in it.

use serde_json::{Value, json};
use tile_codegen::{Formula, GpuCode, MapAxis, Slot, SlotSource, SpirVModule, TensorMap};
use tile_ir::facts::{IntFacts, TensorAxis};
use tile_ir::{BinaryOp, Kernel, ParamId, ParamKind};

use crate::{DeviceFeature, Feature, Features, Schedule, Target};

const VERSION: u32 = 1;

/// `kernel` has the facts that `code` assumes.
pub(super) fn describe(kernel: &Kernel, code: &GpuCode) -> Value {
    let GpuCode {
        target,
        text: _,
        spirv,
        entry,
        threads,
        shared_bytes,
        slots,
        schedule,
        features,
        maps,
        cluster,
    } = code;
    let facts = &kernel.facts;
    let mut description = json!({
        "format": "tile-kernel",
        "version": VERSION,
        "kernel": kernel.name,
        "target": target.name(),
        "entry": entry,
        "threads": threads,
        "shared_bytes": shared_bytes,
        "schedule": describe_schedule(schedule),
        "features": names(*features),
        "cluster": cluster,
        "tensor_maps": maps.iter().map(tensor_map).collect::<Value>(),
        "arguments": kernel.params().map(|(id, _)| argument(kernel, id)).collect::<Value>(),
        "grid": facts.grid.map(bounds),
        "blocks": bounds(facts.blocks),
        "blocks_per_launch": GpuCode::MAX_BLOCKS,
        "parameters": slots.iter().map(parameter).collect::<Value>(),
    });
    if let Some(SpirVModule { words: _, subgroup_size, needs, slots_in_buffer }) = spirv {
        description["vulkan"] = json!({
            "subgroup_size": subgroup_size,
            "needs": needs.iter().map(DeviceFeature::name).collect::<Value>(),
            "parameters_in_buffer": slots_in_buffer,
        });
    }
    description
}

/// What a driver loads, with the extension of its file.
pub(super) fn image(code: &GpuCode) -> (&'static str, &[u8]) {
    match &code.spirv {
        Some(module) => ("spv", bytemuck::cast_slice(&module.words)),
        None => ("ptx", code.text.as_bytes()),
    }
}

pub(super) fn describe_schedule(schedule: &Schedule) -> Value {
    json!({"warps": schedule.warps, "stages": schedule.stages, "group": schedule.group, "disabled": names(schedule.disabled)})
}

fn bounds(facts: IntFacts) -> Value {
    json!({"min": facts.min(), "max": facts.max(), "multiple_of": facts.divisor()})
}

fn argument(kernel: &Kernel, id: ParamId) -> Value {
    let (param, facts) = (&kernel[id], &kernel.facts.tensors[id.index()]);
    let (name, dtype) = (&param.name, param.dtype.name());
    match param.kind {
        ParamKind::Scalar => json!({"name": name, "dtype": dtype, "kind": "scalar"}),
        ParamKind::Tensor { writable, .. } => json!({
            "name": name,
            "dtype": dtype,
            "kind": if writable { "output" } else { "input" },
            "alignment": facts.alignment,
            "extents": facts.extents.iter().copied().map(bounds).collect::<Value>(),
            "strides": facts.strides.iter().copied().map(bounds).collect::<Value>(),
            "equal_extents": facts.equal_extents.iter().map(equal_extent).collect::<Value>(),
            "is_next_field": facts.is_next_field,
        }),
    }
}

fn equal_extent(other: &Option<TensorAxis>) -> Value {
    other.map_or(Value::Null, |(tensor, axis)| source(SlotSource::Extent(tensor, axis)))
}

fn names(features: Features) -> Value {
    features.iter().map(Feature::name).collect()
}

fn tensor_map(map: &TensorMap) -> Value {
    let axis = |axis: &MapAxis| json!({"extent": formula(&axis.extent), "stride": formula(&axis.stride), "box": axis.lanes});
    json!({
        "argument": map.tensor.index(),
        "element_bytes": map.element_bytes,
        "offset": formula(&map.offset),
        "axes": map.axes.iter().map(axis).collect::<Value>(),
    })
}

fn formula(value: &Formula) -> Value {
    match value {
        Formula::Constant(constant) => json!(constant),
        Formula::Input(input) => source(*input),
        Formula::Binary(op, operands) => {
            json!({"op": op.name(), "operands": operands.each_ref().map(formula)})
        }
    }
}

fn source(source: SlotSource) -> Value {
    let (name, argument, axis) = match source {
        SlotSource::Address(param) => ("address", Some(param), None),
        SlotSource::Extent(param, axis) => ("extent", Some(param), Some(axis)),
        SlotSource::Stride(param, axis) => ("stride", Some(param), Some(axis)),
        SlotSource::Scalar(param) => ("scalar", Some(param), None),
        SlotSource::Grid(axis) => ("grid", None, Some(axis)),
        SlotSource::FirstBlock => ("first_block", None, None),
        SlotSource::TensorMap(map) => return json!({"source": "tensor_map", "map": map}),
    };
    json!({"source": name, "argument": argument.map(ParamId::index), "axis": axis})
}

fn parameter(slot: &Slot) -> Value {
    let mut parameter = source(slot.source);
    parameter["bytes"] = slot.bytes.into();
    parameter
}

pub(super) fn number(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

/// The code that [`describe`] was given, with its [`image`].
pub(super) fn code_of(kernel: &Kernel, description: &Value, image: &[u8]) -> Option<GpuCode> {
    let schedule = schedule_of(&description["schedule"])?;
    let slot = |parameter: &Value| {
        Some(Slot { source: source_of(kernel, parameter)?, bytes: number(&parameter["bytes"])? })
    };
    let (text, spirv) = match description.get("vulkan") {
        Some(vulkan) => (String::new(), Some(module_of(vulkan, image)?)),
        None => (str::from_utf8(image).ok()?.into(), None),
    };
    Some(GpuCode {
        target: Target::from_name(description["target"].as_str()?)?,
        text,
        spirv,
        entry: description["entry"].as_str()?.into(),
        threads: number(&description["threads"])?,
        shared_bytes: number(&description["shared_bytes"])?,
        slots: each(&description["parameters"], slot)?,
        schedule,
        features: features_of(&description["features"])?,
        maps: each(&description["tensor_maps"], |map| map_of(kernel, map))?,
        cluster: each::<_, Vec<_>>(&description["cluster"], number)?.try_into().ok()?,
    })
}

fn module_of(vulkan: &Value, image: &[u8]) -> Option<SpirVModule> {
    let need = |name: &Value| DeviceFeature::ALL.iter().copied().find(|it| name == it.name());
    Some(SpirVModule {
        words: bytemuck::pod_collect_to_vec(image),
        subgroup_size: number(&vulkan["subgroup_size"])?,
        needs: each(&vulkan["needs"], need)?,
        slots_in_buffer: vulkan["parameters_in_buffer"].as_bool()?,
    })
}

pub(super) fn schedule_of(choices: &Value) -> Option<Schedule> {
    let mut schedule = Schedule::default();
    [schedule.warps, schedule.stages, schedule.group] =
        ["warps", "stages", "group"].map(|choice| number(&choices[choice]));
    schedule.disabled = features_of(&choices["disabled"])?;
    Some(schedule)
}

fn each<T, C: FromIterator<T>>(list: &Value, read: impl Fn(&Value) -> Option<T>) -> Option<C> {
    list.as_array()?.iter().map(read).collect()
}

fn features_of(names: &Value) -> Option<Features> {
    each(names, |name| Feature::ALL.iter().copied().find(|feature| name == feature.name()))
}

fn param_of(kernel: &Kernel, holder: &Value) -> Option<ParamId> {
    kernel.params().nth(number(&holder["argument"])?).map(|(id, _)| id)
}

fn map_of(kernel: &Kernel, map: &Value) -> Option<TensorMap> {
    let axis = |axis: &Value| {
        let [extent, stride] = ["extent", "stride"].map(|part| formula_of(kernel, &axis[part]));
        Some(MapAxis { extent: extent?, stride: stride?, lanes: number(&axis["box"])? })
    };
    Some(TensorMap {
        tensor: param_of(kernel, map)?,
        element_bytes: number(&map["element_bytes"])?,
        offset: formula_of(kernel, &map["offset"])?,
        axes: each(&map["axes"], axis)?,
    })
}

fn formula_of(kernel: &Kernel, value: &Value) -> Option<Formula> {
    let Some(&op) = BinaryOp::ALL.iter().find(|op| value["op"] == op.name()) else {
        return value
            .as_u64()
            .map(Formula::Constant)
            .or_else(|| source_of(kernel, value).map(Formula::Input));
    };
    let operands: Vec<_> = each(&value["operands"], |operand| formula_of(kernel, operand))?;
    Some(Formula::Binary(op, operands.try_into().ok()?))
}

fn source_of(kernel: &Kernel, value: &Value) -> Option<SlotSource> {
    let (param, axis) = (param_of(kernel, value), number(&value["axis"]));
    Some(match value["source"].as_str()? {
        "address" => SlotSource::Address(param?),
        "extent" => SlotSource::Extent(param?, axis?),
        "stride" => SlotSource::Stride(param?, axis?),
        "scalar" => SlotSource::Scalar(param?),
        "grid" => SlotSource::Grid(axis?),
        "first_block" => SlotSource::FirstBlock,
        "tensor_map" => SlotSource::TensorMap(number(&value["map"])?),
        _ => return None,
    })
}
