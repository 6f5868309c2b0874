//! Shrunk cases that once failed. Each is put before every judge.

use crate::case::Case;
use crate::judges::{Judge, Trial, Verdict};

fn replay(text: &str) {
    let case = Case::parse(text);
    let trial = Trial::new(&case);
    for judge in Judge::full_panel() {
        match judge.hear(&trial) {
            Verdict::Failed(message) => panic!("on {judge}: {message}"),
            Verdict::Refused(mistake) => panic!("on {judge}: refused for {mistake:?}"),
            Verdict::Passed(_) | Verdict::Excused => {}
        }
    }
}

macro_rules! kept {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            replay(include_str!(concat!("kept/", stringify!($name), ".tir")));
        }
    )*};
}

kept! {
    tma_of_a_broadcast_row
    persistent_store_after_a_barrier
    scalar_loads_outside_a_tensor
    cooperative_product_with_a_constant
    lasting_test_that_also_leaves_a_branch
    empty_tensors_after_an_atomic
    first_lane_of_a_scan_of_e5m2
    loop_that_always_exits
    take_at_positions_from_a_branch
    sort_in_a_map_of_one_lane
    lanes_below_a_padded_count
    reduction_of_a_saved_constant
    skipped_infinity_of_e5m2
    padding_under_a_branch_never_taken
    inner_variable_that_adds_an_outer_one
    uniform_take_of_a_scalar_in_a_map
    inner_product_of_an_outer_variable
    take_of_a_nested_map
    take_of_a_lanes_own_tile
    two_sorts_of_taken_lanes
    uniform_take_at_a_taken_position
    uniform_take_of_a_tile_in_a_map
    sort_of_a_shifted_padded_row
}
