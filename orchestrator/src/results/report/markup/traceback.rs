//! Finds the source line of a failure in a test's output, so that an annotation can point at it.

/// The line number of the first frame in `file`, in a traceback of pytest or of Python itself.
pub fn first_frame_line(file: &str, output: &str) -> Option<u32> {
    output.lines().find_map(|line| frame_line(file, line))
}

/// Parses `FILE:12: in test_x` or `File "FILE", line 12, in test_x`. Folders may precede `FILE`.
fn frame_line(file: &str, output_line: &str) -> Option<u32> {
    let (before, after) = output_line.split_once(file)?;
    let from_number = if let Some(rest) = after.strip_prefix(':')
        && (before.is_empty() || before.ends_with('/'))
    {
        rest
    } else if before.ends_with(['"', '/']) {
        after.strip_prefix("\", line ")?
    } else {
        return None;
    };
    from_number.split([':', ',']).next()?.parse().ok()
}

/// The file and the line number at which a Rust test panicked.
pub fn panic_location(output: &str) -> Option<(&str, u32)> {
    let (_, location) = output.split_once(" panicked at ")?;
    let mut fields = location.split(':');
    let file = fields.next()?;
    let line = fields.next()?.parse().ok()?;
    Some((file, line))
}
