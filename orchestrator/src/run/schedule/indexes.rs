//! Typed indexes into the vectors of a `Workload`.

use index_vec::define_index_type;

define_index_type! {
    pub struct TestIndex = u32;
}

define_index_type! {
    pub struct FileIndex = u32;
}

define_index_type! {
    /// Suites are in the order of the project file, so this indexes its `suites` too.
    pub struct SuiteIndex = u32;
}

define_index_type! {
    pub struct NeedIndex = u32;
}

define_index_type! {
    /// A group is a file, class or server: something whose set-up several tests share.
    pub struct GroupIndex = u32;
}

define_index_type! {
    pub struct TieIndex = u32;
}

define_index_type! {
    /// Counts only the parts that run in this process, so it is not the part's number in the plan.
    /// Under `--part 3`, the index of `part3` is 0.
    pub struct PartIndex = u32;
}
