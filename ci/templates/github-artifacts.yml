# Runs a whole pipeline with no store, with a job for each part. Copy this file to .github/workflows/.
# Every runner needs ci-run and the packages that your tests import.
# Give each GPU runner a label equal to the `gpu` of the stages that it should run. A stage with `gpus` but no `gpu`
# goes to the label `gpu`, and a stage without GPUs to `cpu`.
name: tests
# A required check must report in a merge queue too.
on: [pull_request, merge_group]
permissions:
  contents: read

jobs:
  plan:
    runs-on: self-hosted
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - id: plan
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
        run: |
          matrix=$(ci-run pipeline --base "$BASE" --emit github --out plans)
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with: {name: plans, path: plans, overwrite: true, include-hidden-files: true}

  part:
    needs: plan
    # The matrix is empty if no stage is needed, and GitHub refuses an empty matrix.
    if: fromJSON(needs.plan.outputs.matrix).include[0]
    name: ${{ matrix.stage }} part${{ matrix.part }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: [self-hosted, "${{ matrix.runner }}"]
    continue-on-error: ${{ matrix.allow_failure }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {name: plans, path: plans}
      - env:
          STAGE: ${{ matrix.stage }}
          PART: ${{ matrix.part }}
        # With exec, the signal that cancels the job reaches ci-run and not only the shell.
        run: exec ci-run --plan "plans/$STAGE/plan.json" --part "$PART" --out results
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.stage }}-${{ matrix.part }}
          path: results
          overwrite: true
          include-hidden-files: true

  # Make this job the required check. The job always runs, because GitHub counts a skipped job as a pass.
  merge:
    needs: [plan, part]
    if: always()
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {name: plans, path: plans}
      - uses: actions/download-artifact@v4
        with: {pattern: results-*, path: results}
      - run: ci-run merge --plan plans/pipeline.json results --out merged
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: merged, path: merged, overwrite: true, include-hidden-files: true}
