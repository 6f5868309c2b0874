//! The JSON that tells any language how to launch a variant. `docs/export.md` gives its form.
//!
//! The disk cache holds the same text and reads it back, so whatever a launch needs is in it.

use serde_json::{Value, json};
use tile_codegen::{GpuCode, Slot, SlotSource};
use tile_ir::facts::IntFacts;
use tile_ir::{Kernel, ParamId, ParamKind};

use crate::{Schedule, Target};

const VERSION: u32 = 1;

/// `kernel` has the facts that `code` assumes.
pub(super) fn describe(kernel: &Kernel, code: &GpuCode) -> Value {
    let GpuCode { target, text: _, entry, threads, shared_bytes, slots, schedule } = code;
    let facts = &kernel.facts;
    json!({
        "format": "tile-kernel",
        "version": VERSION,
        "kernel": kernel.name,
        "target": target.name(),
        "entry": entry,
        "threads": threads,
        "shared_bytes": shared_bytes,
        "schedule": {"warps": schedule.warps, "stages": schedule.stages, "group": schedule.group},
        "arguments": kernel.params().map(|(id, _)| argument(kernel, id)).collect::<Value>(),
        "grid": facts.grid.map(bounds),
        "blocks": bounds(facts.blocks),
        "blocks_per_launch": GpuCode::MAX_BLOCKS,
        "parameters": slots.iter().map(parameter).collect::<Value>(),
    })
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
        }),
    }
}

fn parameter(slot: &Slot) -> Value {
    let (source, argument, axis) = match slot.source {
        SlotSource::Address(param) => ("address", Some(param), None),
        SlotSource::Extent(param, axis) => ("extent", Some(param), Some(axis)),
        SlotSource::Stride(param, axis) => ("stride", Some(param), Some(axis)),
        SlotSource::Scalar(param) => ("scalar", Some(param), None),
        SlotSource::Grid(axis) => ("grid", None, Some(axis)),
        SlotSource::FirstBlock => ("first_block", None, None),
    };
    let argument = argument.map(ParamId::index);
    json!({"source": source, "argument": argument, "axis": axis, "bytes": slot.bytes})
}

fn number(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

/// The code that [`describe`] was given, with its `text`.
pub(super) fn code_of(kernel: &Kernel, description: &Value, text: &str) -> Option<GpuCode> {
    let (mut schedule, choices) = (Schedule::default(), &description["schedule"]);
    [schedule.warps, schedule.stages, schedule.group] =
        ["warps", "stages", "group"].map(|choice| number(&choices[choice]));
    let slots = description["parameters"].as_array()?.iter();
    Some(GpuCode {
        target: Target::from_name(description["target"].as_str()?)?,
        text: text.into(),
        entry: description["entry"].as_str()?.into(),
        threads: number(&description["threads"])?,
        shared_bytes: number(&description["shared_bytes"])?,
        slots: slots.map(|parameter| slot_of(kernel, parameter)).collect::<Option<_>>()?,
        schedule,
    })
}

fn slot_of(kernel: &Kernel, parameter: &Value) -> Option<Slot> {
    let param = number(&parameter["argument"]).and_then(|index| kernel.params().nth(index));
    let (param, axis) = (param.map(|(id, _)| id), number(&parameter["axis"]));
    let source = match parameter["source"].as_str()? {
        "address" => SlotSource::Address(param?),
        "extent" => SlotSource::Extent(param?, axis?),
        "stride" => SlotSource::Stride(param?, axis?),
        "scalar" => SlotSource::Scalar(param?),
        "grid" => SlotSource::Grid(axis?),
        "first_block" => SlotSource::FirstBlock,
        _ => return None,
    };
    Some(Slot { source, bytes: number(&parameter["bytes"])? })
}
