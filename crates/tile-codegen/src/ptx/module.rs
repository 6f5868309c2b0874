//! What stands round the instructions of a module: its version, its arrays and its entry's head.

use tile_ir::{Dtype, Kernel, Span, TableId};

use super::names::{self, Names};
use super::{Printer, SHARED, statement};
use crate::thread::{Kind, MAP_BYTES, Outline, Program};
use crate::{Feature, GpuCode, Schedule, Slot, Target};

pub(crate) fn print(
    kernel: &Kernel,
    program: Program,
    target: Target,
    schedule: Schedule,
) -> GpuCode {
    let (slots, mut tables, mut version) = (program.slots(), Vec::new(), target.ptx_version());
    program.body.walk(&mut |inst| match inst.kind {
        Kind::TableAddress(table) => tables.push(table),
        Kind::Mma(Dtype::E4M3 | Dtype::E5M2) => version = version.max((8, 4)),
        Kind::WidenPair(_) | Kind::PackConverted(Dtype::E4M3 | Dtype::E5M2)
            if target == Target::Sm89 =>
        {
            version = version.max((8, 1))
        }
        _ => {}
    });

    let mut printer = Printer {
        kernel,
        program: &program,
        slots: &slots,
        names: Names::new(&program),
        text: String::new(),
        labels: 0,
        span: Span::UNKNOWN,
    };
    if program.features.contains(Feature::Dependent) {
        statement!(printer, "griddepcontrol.wait");
    }
    printer.block(&program.body);

    let mut text =
        format!(".version {}.{}\n.target {target}\n.address_size 64\n\n", version.0, version.1);
    for (index, source) in kernel.sources().sources().iter().enumerate() {
        text += &format!(".file {} \"{}\"\n", index + 1, names::path(&source.file));
    }
    text.extend(tables.into_iter().map(|id| table(kernel, id)));
    if let Some(alignment) = program.buffers.iter().map(|buffer| buffer.alignment).max() {
        text += &format!(".extern .shared .align {alignment} .b8 {SHARED}[];\n");
    }
    let entry = names::entry(&kernel.name);
    text += &head(&entry, &slots, program.outline);
    if program.has_registers_to_spare(target) {
        text += ".minnctapersm 1\n";
    }
    text += &format!("{{\n{}\n{}    ret;\n}}\n", printer.names.declarations(), printer.text);
    let (Outline { threads, cluster, .. }, shared_bytes) =
        (program.outline, program.shared_bytes());
    GpuCode {
        target,
        text,
        spirv: None,
        entry,
        threads,
        shared_bytes,
        slots,
        schedule,
        features: program.features,
        maps: program.maps,
        cluster,
    }
}

fn table(kernel: &Kernel, id: TableId) -> String {
    let table = &kernel[id];
    let bytes =
        table.bits.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(table.dtype.size()));
    let bytes: Vec<_> = bytes.map(|byte| byte.to_string()).collect();
    format!(
        ".global .align 8 .b8 {}[{}] = {{{}}};\n",
        names::table(id),
        bytes.len(),
        bytes.join(", ")
    )
}

fn head(entry: &str, slots: &[Slot], outline: Outline) -> String {
    let param = |(index, slot): (usize, &Slot)| match slot.bytes {
        MAP_BYTES => format!("\n    .param .align 64 .b8 param_{index}[{MAP_BYTES}]"),
        bytes => format!("\n    .param .b{} param_{index}", 8 * bytes),
    };
    let params: Vec<_> = slots.iter().enumerate().map(param).collect();
    let mut text = format!(
        "\n.visible .entry {entry}({}\n)\n.reqntid {}\n",
        params.join(","),
        outline.threads
    );
    text.extend(outline.registers.map(|registers| format!(".maxnreg {registers}\n")));
    if outline.cluster != [1, 1] {
        text += &format!(".reqnctapercluster {}, {}, 1\n", outline.cluster[0], outline.cluster[1]);
    }
    text
}
