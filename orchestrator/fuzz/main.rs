//! libFuzzer's entry point. The environment variable `FUZZ_PARSER` chooses the parser to fuzz.
//!
//! No parser may panic, and every error must say where it is. Each target also checks one property
//! of a successful parse.

#![cfg(not(test))]
#![no_main]

use std::sync::LazyLock;

use ci_run::parsers::{Diagnostic, Entry, Selector, Source, Waivers, read_registrations};

static TARGET: LazyLock<fn(&str)> = LazyLock::new(choose_target);

libfuzzer_sys::fuzz_target!(|text: &str| TARGET(text));

fn choose_target() -> fn(&str) {
    match std::env::var("FUZZ_PARSER").as_deref() {
        Ok("entry") => fuzz_entry,
        Ok("waivers") => fuzz_waivers,
        Ok("registration") => fuzz_registration,
        other => panic!("no such parser: {other:?}"),
    }
}

/// An entry's name must be a piece of its line.
fn fuzz_entry(text: &str) {
    let source = Source::new("list.txt", text);
    match Entry::parse(source.line(1), source.location(1)) {
        Ok(Some(entry)) => {
            assert!(!entry.text.is_empty());
            assert!(text.contains(&entry.text));
            // The name need not be a valid selector. Only a panic would be a fault.
            drop(Selector::parse(&entry.text));
        }
        Ok(None) => {}
        Err(error) => assert_all_have_locations(&[error]),
    }
}

/// A waivers file must mean the same with LF and with CRLF line endings.
fn fuzz_waivers(text: &str) {
    let with_lf = parse_waivers_without_locations(text);
    let with_crlf = parse_waivers_without_locations(&text.replace('\n', "\r\n"));
    assert_eq!(
        with_lf.map(|waivers| waivers.all),
        with_crlf.map(|waivers| waivers.all)
    );
}

/// Locations are blanked, because replacing the line endings can change the numbers of lines.
fn parse_waivers_without_locations(text: &str) -> Option<Waivers> {
    let mut waivers = match Waivers::parse("waives.txt", text) {
        Ok(waivers) => waivers,
        Err(errors) => {
            assert_all_have_locations(&errors);
            return None;
        }
    };
    for waiver in &mut waivers.all {
        waiver.location.line = 0;
        waiver.location.text.clear();
    }
    Some(waivers)
}

/// A file cannot have more registrations than it has mentions of a registering function.
fn fuzz_registration(text: &str) {
    match read_registrations("test_a.py", text) {
        Ok(calls) => assert!(calls.len() <= text.matches("register_").count()),
        Err(errors) => assert_all_have_locations(&errors),
    }
}

fn assert_all_have_locations(errors: &[Diagnostic]) {
    assert!(!errors.is_empty());
    assert!(errors.iter().all(|error| error.location.is_some()));
}
