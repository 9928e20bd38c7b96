//! Two simple plans that the search is measured against.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::job::{Job, Part, Till, longest};

/// Each test, longest first, goes to the shortest part. Blind to set-up.
pub fn longest_first(job: &Job) -> Vec<Part> {
    let mut order: Vec<usize> = (0..job.tests.len()).collect();
    // Floats that are not negative sort as their bits do.
    order.sort_by_cached_key(|&test| Reverse(job.tests[test].seconds.to_bits()));
    let mut shortest: BinaryHeap<_> = job
        .bases
        .iter()
        .zip(0..)
        .map(|(base, n)| Reverse((base.seconds.to_bits(), n)))
        .collect();
    let mut members = vec![Vec::new(); job.bases.len()];
    for test in order {
        if let Some(mut top) = shortest.peek_mut() {
            let Reverse((bits, number)) = &mut *top;
            *bits = (f64::from_bits(*bits) + job.tests[test].seconds).to_bits();
            Vec::push(&mut members[*number], test);
        }
    }
    let mut till = Till::new(job);
    let price = |(number, tests): (usize, &Vec<usize>)| {
        till.open(number, tests);
        till.close()
    };
    members.iter().enumerate().map(price).collect()
}

/// Runs of tests in their given order, if those are about as good as `searched`: one more test then moves only the
/// few at the cuts. For guessed times, that is worth more than the last percent.
pub fn in_order_if_as_good(job: &Job, searched: Vec<Part>) -> Vec<Part> {
    let mut order: Vec<usize> = (0..job.tests.len()).collect();
    order.sort_by_key(|&test| job.gpus[test]);
    let mut till = Till::new(job);
    let (mut low, mut high) = (0.0, longest(&searched) * 1.01);
    let Some(mut runs) = cut(job, &mut till, &order, high) else {
        return searched;
    };
    for _ in 0..20 {
        let middle = (low + high) / 2.0;
        match cut(job, &mut till, &order, middle) {
            Some(shorter) => (runs, high) = (shorter, middle),
            None => low = middle,
        }
    }
    let touched = |parts: &[Part]| parts.iter().map(|part| part.touched).sum::<usize>() as f64;
    let busy = |parts: &[Part]| parts.iter().map(|part| part.seconds).sum::<f64>();
    let idle = |parts: &[Part]| parts.iter().filter(|part| part.seconds == 0.0).count();
    let as_good = touched(&runs) < touched(&searched) * 1.25
        && busy(&runs) <= busy(&searched) * 1.01
        && longest(&runs) <= longest(&searched) * 1.01
        && idle(&runs) <= idle(&searched);
    if as_good { runs } else { searched }
}

/// Fills each part in turn up to `length`, unless tests are then left over.
fn cut(job: &Job, till: &mut Till, order: &[usize], length: f64) -> Option<Vec<Part>> {
    let mut tests = order.iter().map(|&test| &job.tests[test]).peekable();
    let fill = |number| {
        till.open(number, &[]);
        while let Some(test) =
            tests.next_if(|test| till.part.seconds + test.seconds + till.unpaid(test) <= length)
        {
            till.add(test);
        }
        till.close()
    };
    let parts = (0..job.bases.len()).map(fill).collect();
    tests.peek().is_none().then_some(parts)
}
