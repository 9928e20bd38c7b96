//! libFuzzer's entry point. `FUZZ_PARSER` chooses the parser.

#![cfg(not(test))]
#![no_main]

use std::sync::LazyLock;

use ci_run::parsers::{Diagnostic, Entry, Selector, Source, Waivers, read_registrations};

static TARGET: LazyLock<fn(&str)> =
    LazyLock::new(|| match std::env::var("FUZZ_PARSER").as_deref() {
        Ok("entry") => entry,
        Ok("waivers") => waivers,
        Ok("registration") => registration,
        other => panic!("no such parser: {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|text: &str| TARGET(text));

fn entry(text: &str) {
    let source = Source::new("list.txt", text);
    match Entry::parse(source.line(1), source.location(1)) {
        Ok(Some(entry)) => {
            assert!(!entry.text.is_empty() && text.contains(&entry.text));
            drop(Selector::parse(&entry.text));
        }
        Ok(None) => {}
        Err(error) => has_a_place(&[error]),
    }
}

fn waivers(text: &str) {
    let read = |text: &str| {
        let all = Waivers::parse("waives.txt", text)
            .inspect_err(|errors| has_a_place(errors))
            .ok()?
            .all;
        Some(Vec::from_iter(all.into_iter().map(|one| {
            (one.scope, one.name, one.action, one.reason, one.until)
        })))
    };
    assert_eq!(read(text), read(&text.replace('\n', "\r\n")));
}

fn registration(text: &str) {
    match read_registrations("test_a.py", text) {
        Ok(calls) => assert!(calls.len() <= text.matches("register_").count()),
        Err(errors) => has_a_place(&errors),
    }
}

fn has_a_place(errors: &[Diagnostic]) {
    assert!(!errors.is_empty() && errors.iter().all(|error| error.location.is_some()));
}
