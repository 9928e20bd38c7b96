# Runs a stage in four jobs that share their work through the store. Copy this file to .github/workflows/.
# Set STAGE and the store, and give the runners the store's credentials.
# Every runner needs ci-run, and those of `part` need the packages that your tests import.
name: tests
# A required check must report in a merge queue too.
on: [pull_request, merge_group]
permissions:
  contents: read
env:
  STAGE: B200-PyTorch
  CI_RUN_STORE: s3://BUCKET/PREFIX

jobs:
  part:
    strategy:
      fail-fast: false
      matrix:
        part: [0, 1, 2, 3]
    runs-on: [self-hosted, gpu]
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - env:
          PART: ${{ matrix.part }}
          PARTS: ${{ strategy.job-total }}
        # With exec, the signal that cancels the job reaches ci-run and not only the shell.
        run: exec ci-run --stage "$STAGE" --parts "$PARTS" --part "$PART" --run-id auto

  # Make this job the required check. It has no `needs`, so it does not wait for a queued job whose work is done.
  # It holds a runner while it waits, so no other job may depend on getting that runner.
  verdict:
    runs-on: [self-hosted, verdict]
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: exec ci-run merge --run-id auto --stage "$STAGE" --wait --out merged
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: merged, path: merged, overwrite: true, include-hidden-files: true}

  # If jobs fail before they start ci-run, this one ends the verdict's wait for them.
  close:
    needs: part
    if: always()
    runs-on: [self-hosted, cpu]
    steps:
      - run: ci-run close --run-id auto
