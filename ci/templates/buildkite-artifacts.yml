# Runs one stage in four parallel jobs, with no store. Copy this file to .buildkite/pipeline.yml, and set STAGE to your stage.
# Every agent needs ci-run and the packages that your tests import.
# With $$, the job's shell expands a variable, and Buildkite does not expand it on upload.
# The parts go to the queue `gpu`. For a stage that may fail, add `soft_fail: true` to `part` and `merge`.
env:
  STAGE: B200-PyTorch

steps:
  - key: plan
    command: ci-run plan --stage "$$STAGE" --parts 4 --json >plan.json
    artifact_paths: [plan.json]

  - key: part
    depends_on: plan
    agents: {queue: gpu}
    parallelism: 4
    commands:
      - buildkite-agent artifact download plan.json .
      - ci-run --plan plan.json --part auto --out "results/$$BUILDKITE_PARALLEL_JOB"
    artifact_paths: ["results/**/*"]

  - key: merge
    depends_on: part
    allow_dependency_failure: true
    commands:
      - buildkite-agent artifact download plan.json .
      - buildkite-agent artifact download "results/*" .
      - ci-run merge --plan plan.json results --out merged
    artifact_paths: ["merged/**/*"]
