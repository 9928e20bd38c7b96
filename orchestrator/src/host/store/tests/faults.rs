//! A store on S3 against a server that gives scripted replies.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use super::support::bucket_at;
use crate::error::exit;
use crate::host::store::Store;

const PATIENT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
enum Reply {
    Ok(&'static str),
    /// A status, and S3's code for the error.
    Error(u16, &'static str),
    /// The server closes the connection after reading the request, as when it restarts.
    Lost,
}

/// Returns a store, and the head of each request to it. The last reply is repeated for ever.
fn scripted(replies: &'static [Reply], timeout: Duration) -> (Store, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for (index, stream) in listener.incoming().enumerate() {
            let stream = stream.unwrap();
            sender.send(read_request(&stream)).ok();
            send_reply(&stream, replies[index.min(replies.len() - 1)]);
        }
    });
    (bucket_at(&endpoint, "prefix", timeout), requests)
}

fn read_request(stream: &TcpStream) -> String {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while reader.read_line(&mut head).unwrap() > "\r\n".len() {}
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader
        .read_exact(&mut vec![0; length.unwrap_or(0)])
        .unwrap();
    head
}

fn send_reply(mut stream: &TcpStream, reply: Reply) {
    let (status, body) = match reply {
        Reply::Ok(body) => (200, body.to_owned()),
        Reply::Error(status, code) => (status, format!("<Error><Code>{code}</Code></Error>")),
        Reply::Lost => return,
    };
    let length = body.len();
    let headers =
        "Connection: close\r\nETag: \"1\"\r\nLast-Modified: Thu, 01 Jan 2026 00:00:00 GMT";
    let text =
        format!("HTTP/1.1 {status} X\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}");
    stream.write_all(text.as_bytes()).unwrap();
}

#[test]
fn a_conditional_write_is_retried_after_a_conflict() {
    let replies = &[
        Reply::Error(409, "ConditionalRequestConflict"),
        Reply::Error(503, "SlowDown"),
        Reply::Ok(""),
    ];
    let (store, requests) = scripted(replies, PATIENT);

    assert_eq!(store.create_or_get("claim", b"mine").unwrap(), None);

    let requests: Vec<_> = requests.try_iter().collect();
    assert_eq!(requests.len(), 3);
    for request in requests {
        assert!(request.starts_with("PUT /ci-run/prefix/claim "));
        assert!(request.contains("if-none-match: *"));
    }
}

#[test]
fn a_writer_whose_reply_was_lost_learns_that_it_won() {
    let replies = &[
        Reply::Lost,
        Reply::Error(412, "PreconditionFailed"),
        Reply::Ok("mine"),
    ];
    let (store, _) = scripted(replies, PATIENT);
    assert_eq!(store.create_or_get("claim", b"mine").unwrap(), None);
}

#[test]
fn a_server_that_ignores_the_condition_is_refused() {
    let (store, _) = scripted(&[Reply::Ok("")], PATIENT);
    let error = store.check_create_is_exclusive().unwrap_err();
    assert!(error.message().contains("s3://ci-run/prefix ignores"));
}

#[test]
fn a_refusal_is_not_retried_and_is_no_absent_object() {
    let replies = &[
        Reply::Error(404, "NoSuchBucket"),
        Reply::Error(403, "AccessDenied"),
        Reply::Error(301, "PermanentRedirect"),
    ];
    let (store, requests) = scripted(replies, PATIENT);
    for code in ["NoSuchBucket", "AccessDenied", "PermanentRedirect"] {
        assert!(store.get("plan").unwrap_err().message().contains(code));
        assert_eq!(requests.try_iter().count(), 1);
    }
}

#[test]
fn retries_end_and_later_calls_do_not_wait_again() {
    let (store, requests) = scripted(&[Reply::Lost], Duration::from_secs(1));

    let error = store.list("runs").unwrap_err();

    assert_eq!(error.exit_code(), exit::MACHINE_FAULT);
    assert!(error.message().contains("the store s3://ci-run/prefix"));
    assert!(requests.try_iter().count() > 1);
    assert!(store.put("plan", b"").is_err());
    assert_eq!(requests.try_iter().count(), 1);
}
