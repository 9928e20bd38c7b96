//! The folder that a run, a merge or a pipeline writes its results to.
//!
//! - `location` chooses the folder, and prunes old ones. `latest` remembers the last one.
//! - `claim` locks the folder, and replaces the earlier results in it.
//! - `subfolders` creates the folders inside it. `artifact_names` makes their files fit for upload.
//! - `files` reads the plan, the report and the pipeline of an existing folder.
//! - `merge_parts` finds parts that ran separately, and copies them into one folder.

pub mod artifact_names;
mod claim;
pub mod files;
mod latest;
mod location;
pub mod merge_parts;
mod subfolders;

pub use claim::{Claim, Contents};
pub use latest::{
    is_latest, make_latest, make_latest_pipeline, resolve_pipeline, resolve_run,
    resolve_run_or_pipeline,
};
pub use location::{allow_pruning, claim_output, new_run_path, prune};
pub use subfolders::{create, create_part, remove_parts};
