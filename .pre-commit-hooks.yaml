# Both always run: deleting a test file can break a list, and pre-commit does not count deleted files.
- id: ci-run-check
  name: ci-run check
  description: Holds test lists, waivers and stages against the test files. Builds ci-run on first use.
  entry: ci-run check --static
  # pre-commit's `rust` runs `cargo install --path .`, which a virtual workspace refuses.
  language: python
  pass_filenames: false
  always_run: true
- id: ci-run-check-system
  name: ci-run check
  description: The same, with the ci-run that is on the PATH.
  entry: ci-run check --static
  language: system
  pass_filenames: false
  always_run: true
