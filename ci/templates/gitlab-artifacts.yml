# Runs one stage in four parallel jobs, with no store. Copy this file to .gitlab-ci.yml, and set STAGE to your stage.
# Every runner needs ci-run and the packages that your tests import.
# The parts go to runners with the tag `gpu`. For a stage that may fail, add `allow_failure: true` to `part` and `merge`.
variables:
  STAGE: B200-PyTorch

stages: [plan, test, merge]

plan:
  stage: plan
  script:
    - ci-run plan --stage "$STAGE" --parts 4 --json >plan.json
  artifacts:
    paths: [plan.json]

part:
  stage: test
  tags: [gpu]
  parallel: 4
  script:
    - ci-run --plan plan.json --part auto --out "results/$CI_NODE_INDEX"
  artifacts:
    when: always
    paths: [results]

merge:
  stage: merge
  when: always
  script:
    - ci-run merge --plan plan.json results --out merged
  artifacts:
    when: always
    paths: [merged]
    reports:
      junit: merged/junit.xml
