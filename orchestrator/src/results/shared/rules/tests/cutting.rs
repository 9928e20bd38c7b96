//! Where a part is cut into units.

use super::super::units::{Units, cut_into_units};
use super::support::plan_of;

#[test]
fn a_part_is_cut_where_a_claim_is_worth_it_and_no_tie_is_divided() {
    let cases: [(&str, &str, &[u32]); 9] = [
        ("no tests", "", &[]),
        ("long tests", "a:9 a:9 a:9", &[1, 1, 1]),
        ("short tests", "a:0.2 a:0.2 a:0.2 a:0.2", &[3, 1]),
        (
            "a long test after short ones",
            "a:0.1 a:0.1 a:2 a:0.1",
            &[2, 1, 1],
        ),
        ("files", "a:0.1 b:0.2 c:0.1 c:0.1", &[2, 2]),
        ("another need", "a:0 a:0* a:0* a:0", &[1, 2, 1]),
        ("another suite", "a:0 a:0! a:0", &[1, 1, 1]),
        ("a tie", "a:9 a:9+ b:9+ b:9", &[1, 2, 1]),
        ("a test within a tie", "a:9+ a:9 a:9+ a:9", &[3, 1]),
    ];
    for (name, tests, sizes) in cases {
        assert_eq!(cut_into_units(&plan_of(tests)), sizes, "{name}");
    }
}

#[test]
fn the_number_of_units_does_not_grow_with_the_tests() {
    for test_count in [64, 640, 6400] {
        let tests = format!("a:{} ", 3200.0 / f64::from(test_count)).repeat(test_count as usize);
        assert_eq!(
            cut_into_units(&plan_of(&tests)).len(),
            32,
            "{test_count} tests"
        );
    }
}

#[test]
fn sizes_that_leave_tests_out_or_overrun_the_part_are_refused() {
    let plan = plan_of("a:1 a:1 a:1");
    assert!(Units::new(&plan, &[2, 1]).is_some());
    for sizes in [&[][..], &[2], &[2, 2]] {
        assert!(Units::new(&plan, sizes).is_none(), "{sizes:?}");
    }
}
