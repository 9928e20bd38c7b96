use super::*;
use crate::results::run_folder::RunFolder;

fn start(test: &str) -> Line {
    Line {
        at: 1.0,
        record: Record::Start { test: test.into() },
    }
}

fn write(run: &Path, part: &str, lines: &[Line]) -> PathBuf {
    let begin = Begin {
        version: VERSION,
        part: part.into(),
        ..Begin::default()
    };
    let mut writer = Writer::create(&run.join(part), begin).unwrap();
    lines.iter().for_each(|line| writer.append(line));
    writer.flush().unwrap();
    run.join(part).join(RunFolder::JOURNAL)
}

fn damage(journal: &Journal) -> Option<&str> {
    journal.lines.iter().find_map(|line| match &line.record {
        Record::Fault(fault) if fault.severity == Severity::Error => Some(fault.message.as_str()),
        _ => None,
    })
}

#[test]
fn parts_come_back_in_numeric_order_or_alone() {
    let run = tempfile::tempdir().unwrap();
    for part in ["part10", "part2", "partly"] {
        write(run.path(), part, &[start("a\n\"b")]);
    }
    let journals = read_run(run.path()).unwrap();
    assert_eq!(
        journals
            .iter()
            .map(|journal| &*journal.begin.part)
            .collect::<Vec<_>>(),
        ["part2", "part10"]
    );
    assert_eq!(journals[0].lines, [start("a\n\"b")]);
    assert_eq!(read_run(&run.path().join("part2")).unwrap(), journals[..1]);
}

#[test]
fn a_journal_cut_at_any_byte_keeps_its_whole_lines() {
    let run = tempfile::tempdir().unwrap();
    let lines = [start("é"), start("b")];
    let path = write(run.path(), "part0", &lines);
    let bytes = fs::read(&path).unwrap();
    for cut in 0..bytes.len() {
        fs::write(&path, &bytes[..cut]).unwrap();
        let journal = read_run(run.path()).unwrap().remove(0);
        match bytes[..=cut].iter().filter(|&&byte| byte == b'\n').count() {
            0 => assert!(damage(&journal).unwrap().contains("no readable first line")),
            whole => assert_eq!(journal.lines, lines[..whole - 1]),
        }
    }
}

#[test]
fn damage_is_named_and_the_other_lines_stay() {
    let run = tempfile::tempdir().unwrap();
    let path = write(run.path(), "part0", &[start("a"), start("b")]);
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, text.replace("\"a\"", "\0\0").replace('\n', "\r\n\n")).unwrap();
    let journal = read_run(run.path()).unwrap().remove(0);
    assert_eq!(journal.lines[0], start("b"));
    assert!(
        damage(&journal)
            .unwrap()
            .ends_with("journal.jsonl is damaged at line 3")
    );
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let run = tempfile::tempdir().unwrap();
    fs::write(
        write(run.path(), "part0", &[]),
        "{\"version\": 2, \"shape\": \"unknown\"}\n",
    )
    .unwrap();
    let message = read_run(run.path()).unwrap_err().to_string();
    assert!(
        message.contains("part0/journal.jsonl has version 2"),
        "{message}"
    );
}

#[test]
fn an_excerpt_of_gigabytes_reads_only_its_head_and_tail() {
    let part = tempfile::tempdir().unwrap();
    let log = File::create(part.path().join("log")).unwrap();
    let end = 8 << 30;
    log.write_all_at(b"before head", 0).unwrap();
    log.write_all_at(b"tail after", end - 4).unwrap();
    let text = excerpt(
        part.path(),
        &Span {
            file: "log".into(),
            start: 7,
            end,
        },
    );
    assert!(text.starts_with("head") && text.ends_with("tail"));
    assert!(text.contains(&format!(
        "[{} bytes left out; see log]",
        end - 7 - HEAD_BYTES - TAIL_BYTES
    )));
}

#[test]
fn a_span_that_does_not_fit_its_log_gives_what_there_is() {
    let part = tempfile::tempdir().unwrap();
    fs::write(part.path().join("log"), b"ab\xff").unwrap();
    let read = |file: &str, start, end| {
        excerpt(
            part.path(),
            &Span {
                file: file.into(),
                start,
                end,
            },
        )
    };
    assert_eq!(read("log", 1, 99), "b\u{fffd}");
    assert_eq!(read("log", 50, 2), "");
    assert!(read("gone", 0, 1).starts_with("[cannot read gone: "));
    assert!(read("../log", 0, 1).contains("outside the part's folder"));
}
