//! Tests of the stores. `contract` runs on a folder, or on the server that `CI_RUN_TEST_S3` names.

mod contract;
mod faults;
mod folders;
mod support;
