//! Slices, takes, scans, sorts and histograms on small inputs whose answers are known.

use tile_ir::{Dtype, Kernel, passes};

use crate::harness::{agreed, floats, output, parse, tensor};
use crate::padding::{check, check_refused, kernel};

/// `%x` is 4, 5 and two lanes of padding.
const TAIL: &str = "%x: f32[4] = load x[3]\n";

/// `%out` is `%x`, with -1 for its padding.
const SHOWN: &str = "%out = fill %x, -1.0";

/// Makes `%x` of `%p` and then `%q`, which have `len` lanes along the last axis.
fn concatenate(axis: usize, len: usize) -> String {
    format!(
        "%p = slice %p, {axis}, 0, {both}\n %q = slice %q, {axis}, -{len}, {both}
        %first: bool[{both}] = lanes_below {len}\n %x = select %first, %p, %q\n",
        both = 2 * len
    )
}

#[test]
fn padding_goes_with_its_lanes_and_made_up_lanes_are_data() {
    check(&format!("{TAIL} %x = slice %x, 0, 1, 2\n {SHOWN}"), &[5.0, -1.0]);
    check(&format!("{TAIL} %x = slice %x, 0, -1, 4\n {SHOWN}"), &[0.0, 4.0, 5.0, -1.0]);
    check(&format!("{TAIL} %x = slice %x, 0, 1, 4\n {SHOWN}"), &[5.0, -1.0, -1.0, 0.0]);
    check(&format!("{TAIL} %x = slice %x, 0, 3, 4 reversed\n {SHOWN}"), &[-1.0, -1.0, 5.0, 4.0]);
    let take = "%at: u64[4] = table [1, 2, 9, 0]\n %x = take %x, %at\n";
    check(&format!("{TAIL} {take} {SHOWN}"), &[5.0, -1.0, 0.0, 4.0]);
}

#[test]
fn a_take_carries_the_padding_of_its_positions() {
    check(
        &format!(
            "{TAIL} %at: u64[4] = cast %x\n %all: f32[6] = table [9, 8, 7, 6, 5, 4]\n %x = take %all, %at\n {SHOWN}"
        ),
        &[5.0, 4.0, -1.0, -1.0],
    );
}

#[test]
fn a_concatenation_keeps_each_lanes_own_padding() {
    let halves = format!("%p: f32[2] = load x[4]\n %q: f32[2] = load x[1]\n {}", concatenate(0, 2));
    check(&format!("{halves} {SHOWN}"), &[5.0, -1.0, 2.0, 3.0]);
    check(&format!("{halves} %out = reduce_product %x, 0"), &[30.0]);
    let rows = format!(
        "%p: f32[2, 2] = load b[0, 0]\n %q: f32[2, 2] = load b[2, 0]\n {}",
        concatenate(1, 2)
    );
    check(&format!("{rows} {SHOWN}"), &[1.0, 2.0, 5.0, 6.0, 3.0, 4.0, -1.0, -1.0]);
    check(&format!("{rows} %x = reduce_product %x, 1\n {SHOWN}"), &[60.0, 12.0]);
}

#[test]
fn a_row_of_padding_stays_padding_when_its_parts_are_summed() {
    let rows = format!(
        "%p: f32[3, 2] = load a[0, 0]\n %q: f32[3, 2] = load a[0, 2]\n {}",
        concatenate(1, 2)
    );
    check(&format!("{rows} %x = reduce_sum %x, 1\n {SHOWN}"), &[6.0, 15.0, -1.0]);
}

#[test]
fn only_tiles_from_different_places_that_are_cut_alike_are_refused() {
    let steps = "%x: f32[8] = load x[0]\n %next = slice %x, 0, 1, 8\n %x = sub %next, %x\n";
    check(&format!("{steps} %out = reduce_sum %x, 0"), &[4.0]);
    check_refused(
        "%p: f32[4] = load x[0]\n %q: f32[4] = load x[4]\n %p = slice %p, 0, 1, 2\n %q = slice %q, 0, 1, 2
        %x = add %p, %q\n %out = reduce_sum %x, 0",
        1,
        "different positions",
    );
}

#[test]
fn a_long_chain_of_moves_is_refused_only_if_its_padding_is_needed() {
    let flips = format!("{TAIL} {}", "%x = slice %x, 0, 3, 4 reversed\n".repeat(3000));
    check(&format!("{flips} %out = neg %x"), &[-4.0, -5.0, 0.0, 0.0]);
    check_refused(&format!("{flips} {SHOWN}"), 4, "over 256");
}

/// `h = m * h + 1` from 0, as a scan of pairs.
fn recurrence(head: &str) -> String {
    format!(
        "%m: f32[4] = load x[1] within [4]\n %ones: f32[4] = broadcast 1.0
        %m, %x = {head} (%m, %n) = %m from 1.0, (%h, %g) = %ones from 0.0 {{
          %h = mul %h, %n\n %h = add %h, %g\n %m = mul %m, %n\n yield %m, %h
        }}
        {SHOWN}"
    )
}

#[test]
fn a_scan_combines_in_order_and_keeps_its_padding() {
    check(&recurrence("scan 0"), &[1.0, 4.0, 17.0, -1.0]);
    check(&recurrence("scan 0 reversed"), &[9.0, 4.0, 1.0, -1.0]);
    check(&recurrence("fold 0"), &[17.0]);
}

#[test]
fn a_fold_keeps_the_padding_of_other_axes() {
    check(
        &format!(
            "%a: f32[3, 4] = load a[0, 0]
            %x = fold 1 (%p, %q) = %a from inf {{
              %less = lt %p, %q\n %r = if %less {{ yield %p }} else {{ yield %q }}\n yield %r
            }}
            {SHOWN}"
        ),
        &[1.0, 4.0, -1.0],
    );
}

#[test]
fn a_narrow_float_is_scanned_in_f32_by_an_operator_and_as_written_by_a_closure() {
    for (combiner, last) in [("%c = add %a, %b", 2052.0), ("%b = neg %b\n %c = sub %a, %b", 2048.0)]
    {
        let kernel = parse(&format!(
            "kernel k param x: tensor<f16, 1> param y: mut tensor<f16, 1> {{
              %x: f16[8] = load x[0]\n %y = fold 0 (%a, %b) = %x from 0.0 {{ {combiner}\n yield %c }}
              store y[0], %y
            }}"
        ));
        let x = tensor(Dtype::F16, &[5], |at| if at == 0 { 2048.0 } else { 1.0 });
        assert_eq!(agreed(&kernel, [1; 3], &[x, tensor(Dtype::F16, &[1], |_| 0.0)]), [last]);
    }
}

#[test]
fn an_infinity_of_e5m2_is_negated_but_saturates_in_a_conversion() {
    let kernel = parse(
        "kernel k param x: tensor<f32, 1> param y: mut tensor<f32, 1> {
          %bits: f32[1] = load x[0]\n %bits: u8[1] = cast %bits\n %inf: e5m2[1] = bitcast %bits
          %low = neg %inf\n %low: f32[1] = cast %low\n store y[0], %low
          %back: f32[1] = cast %inf\n %back: e5m2[1] = cast %back\n %back: f32[1] = cast %back
          store y[1], %back
        }",
    );
    let got = agreed(&kernel, [1; 3], &[floats(&[1], &[124.0]), output(&[2])]);
    assert_eq!(got, [f64::NEG_INFINITY, 57344.0]);
}

/// Sorts `%x`, which has four lanes.
const SORT: &str = "%key: u8[4] = cast %x\n %key = sort 0, %key\n %x: f32[4] = cast %key\n";

#[test]
fn a_sort_puts_padding_last() {
    check(&format!("{TAIL} {SORT} %out = neg %x"), &[-4.0, -5.0, 0.0, 0.0]);
    let flip = "%x = slice %x, 0, 3, 4 reversed\n";
    check(&format!("{TAIL} {flip} {SORT} {SHOWN}"), &[4.0, 5.0, -1.0, -1.0]);
    let gaps = format!("%p: f32[2] = load x[4]\n %q: f32[2] = load x[1]\n {}", concatenate(0, 2));
    check(&format!("{gaps} {SORT} {SHOWN}"), &[2.0, 3.0, 5.0, -1.0]);
}

#[test]
fn a_sort_of_a_whole_tile_has_no_key_for_padding() {
    let keys = |within: &str| {
        let body = format!("%x: f32[4] = load x[0] {within}\n {SORT} {SHOWN}");
        let lowered = passes::lower(&kernel(&body, 4)).unwrap();
        let sort = lowered.ops(Kernel::BODY).find(|op| op.kind.name() == "sort");
        sort.unwrap().operands.len()
    };
    assert_eq!([keys(""), keys("within [4]")], [2, 1]);
}

#[test]
fn a_histogram_counts_only_data() {
    check(
        &format!(
            "{TAIL} %bin: u64[4] = cast %x\n %counts: u32[5] = histogram %bin\n %out: f32[5] = cast %counts"
        ),
        &[0.0, 0.0, 0.0, 0.0, 1.0],
    );
}
