//! What every kind of store must do.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use jiff::Timestamp;

use super::support::{bucket_at, sorted_names};
use crate::host::store::{Store, open_folder};

/// The store that belongs to a test's temporary folder, whose name is unique.
fn store_of(folder: &Path) -> Store {
    let endpoint = std::env::var("CI_RUN_TEST_S3").unwrap_or_default();
    if endpoint.is_empty() {
        return open_folder(folder).unwrap();
    }
    let name = folder.file_name().unwrap().to_str().unwrap();
    bucket_at(&endpoint, &format!("unit/{name}"), Duration::from_secs(60))
}

#[test]
fn objects_are_written_read_listed_and_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_of(folder.path());
    let key = "runs/H100-py3.12+cu[tp_2]/plan";
    assert_eq!(store.get(key).unwrap(), None);
    assert!(sorted_names(&store, "runs").is_empty());
    assert!(!store.was_written());

    assert_eq!(store.create_or_get(key, b"one").unwrap(), None);
    assert_eq!(store.create_or_get(key, b"two").unwrap().unwrap(), b"one");
    let large = vec![7; 12 << 20];
    store.put(key, &large).unwrap();
    assert!(store.get(key).unwrap().unwrap() == large);
    store.put("runs2/empty", b"").unwrap();
    assert_eq!(store.get("runs2/empty").unwrap().unwrap(), b"");
    store.check_create_is_exclusive().unwrap();

    assert_eq!(sorted_names(&store, ""), [key, "runs2/empty"]);
    let listed = store.under("runs").list("").unwrap();
    assert_eq!(listed.len(), 1);
    assert_eq!(listed[0].name, "H100-py3.12+cu[tp_2]/plan");
    assert!(
        Timestamp::now()
            .duration_since(listed[0].modified)
            .as_secs()
            .abs()
            < 120
    );

    store.delete(key).unwrap();
    store.delete(key).unwrap();
    assert_eq!(sorted_names(&store, ""), ["runs2/empty"]);
}

#[test]
fn a_key_cannot_leave_its_prefix() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_of(folder.path());
    for key in ["../../trusted/a", "/a", "a//b", "a/./b", "a\nb"] {
        assert!(store.under("pulls/1").put(key, b"").is_err(), "{key}");
    }
    assert!(sorted_names(&store, "").is_empty());
}

#[test]
fn a_listing_goes_past_one_page() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_of(folder.path());
    let mut keys: Vec<_> = (0..1100).map(|n| format!("{}/[{n}]+", n % 7)).collect();
    keys.sort();
    std::thread::scope(|scope| {
        for share in keys.chunks(100) {
            let store = &store;
            scope.spawn(move || {
                for key in share {
                    store.put(key, b"x").unwrap();
                }
            });
        }
    });
    assert_eq!(sorted_names(&store, ""), keys);

    store.delete_all(&keys[1..]).unwrap();
    assert_eq!(sorted_names(&store, ""), keys[..1]);
}

/// The test starts itself as each racing process, with this variable set to the store's folder.
const RACER_VARIABLE: &str = "STORE_TEST_RACER";
const RACED_KEYS: usize = 20;

#[test]
fn racing_processes_create_each_object_once() {
    if let Some(folder) = std::env::var_os(RACER_VARIABLE) {
        race(&store_of(Path::new(&folder)));
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut racers = Vec::new();
    for _ in 0..4 {
        let racer = Command::new(std::env::current_exe().unwrap())
            .arg("racing_processes_create_each_object_once")
            .env(RACER_VARIABLE, folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn();
        racers.push(racer.unwrap());
    }
    for racer in &mut racers {
        drop(racer.stdin.take());
    }
    for racer in &mut racers {
        assert!(racer.wait().unwrap().success());
    }

    let store = store_of(folder.path());
    for index in 0..RACED_KEYS {
        let winner = store.get(&format!("claims/{index}")).unwrap().unwrap();
        let winners = sorted_names(&store, &format!("winners/{index}"));
        assert_eq!(winners, [String::from_utf8(winner).unwrap()]);
    }
}

/// The race starts when stdin is closed.
fn race(store: &Store) {
    std::io::read_to_string(std::io::stdin()).unwrap();
    let pid = std::process::id().to_string();
    for index in 0..RACED_KEYS {
        let earlier = store.create_or_get(&format!("claims/{index}"), pid.as_bytes());
        if earlier.unwrap().is_none() {
            store.put(&format!("winners/{index}/{pid}"), b"").unwrap();
        }
    }
}
