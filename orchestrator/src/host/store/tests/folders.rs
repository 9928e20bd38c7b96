//! What is special about a store in a folder.

use std::fs::{self, File};
use std::time::SystemTime;

use super::support::sorted_names;
use crate::error::exit;
use crate::host::store::folder::UNFINISHED_PREFIX;
use crate::host::store::open_folder;

#[test]
fn unfinished_files_and_links_are_no_objects() {
    let root = tempfile::tempdir().unwrap();
    let outside = tempfile::tempdir().unwrap();
    let store = open_folder(root.path()).unwrap();
    store.put("run/plan", b"x").unwrap();
    let unfinished = File::create(root.path().join(format!("run/{UNFINISHED_PREFIX}a"))).unwrap();
    unfinished.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs::write(root.path().join(".nfs0001"), "").unwrap();
    fs::write(outside.path().join("file"), "").unwrap();
    std::os::unix::fs::symlink(outside.path(), root.path().join("link")).unwrap();
    assert_eq!(sorted_names(&store, ""), ["run/plan"]);

    store.delete("run/plan").unwrap();
    assert!(!root.path().join("run").exists());
}

#[test]
fn a_listing_bears_files_and_folders_that_vanish() {
    let root = tempfile::tempdir().unwrap();
    let store = open_folder(root.path()).unwrap();
    store.put("stays", b"x").unwrap();
    let churn = |key: &str| {
        for _ in 0..100 {
            store.put(key, b"x").unwrap();
            store.delete(key).unwrap();
        }
    };
    std::thread::scope(|scope| {
        let writers = [
            scope.spawn(|| churn("a/b/1")),
            scope.spawn(|| churn("a/b/2")),
        ];
        while !writers.iter().all(|writer| writer.is_finished()) {
            let mut names = sorted_names(&store, "");
            names.retain(|name| name != "a/b/1" && name != "a/b/2");
            assert_eq!(names, ["stays"]);
        }
    });
}

#[test]
fn a_folder_that_cannot_be_written_is_a_machine_fault() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("v1"), "").unwrap();
    let store = open_folder(root.path()).unwrap().under("v1");

    let error = store.check_create_is_exclusive().unwrap_err();

    assert_eq!(error.exit_code(), exit::MACHINE_FAULT);
    assert!(error.message().contains(root.path().to_str().unwrap()));
}
