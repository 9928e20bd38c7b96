# Runs the /bot commands in pull request comments. Copy this file to .github/workflows/ on the default branch, and make
# `ci-run` a required status. The GPU runner needs ci-run, git and the packages that your tests import.
# Neither job uses actions/checkout: the bot fetches the approved commit itself, and hides the token from its code.
name: bot
on:
  issue_comment:
    types: [created]
  # The required status must be set in a merge queue too.
  merge_group:
permissions:
  contents: read
  issues: read
  pull-requests: write
  statuses: write

jobs:
  # This job answers help, typos and refused commands, so that they neither occupy the GPU runner nor cancel a run.
  admit:
    if: >-
      github.event_name == 'merge_group' ||
      github.event.issue.pull_request && github.event.comment.user.type != 'Bot' && contains(github.event.comment.body, '/bot')
    runs-on: ubuntu-latest
    timeout-minutes: 15
    outputs:
      act: ${{ steps.admit.outputs.act }}
    steps:
      # Set these two repository variables to the URL of a Linux build of ci-run, and to its SHA-256.
      - env:
          URL: ${{ vars.CI_RUN_URL }}
          SHA256: ${{ vars.CI_RUN_SHA256 }}
        run: |
          curl --fail --silent --show-error --location --output ci-run "${URL:?set the variable CI_RUN_URL}"
          echo "$SHA256  ci-run" | sha256sum --check
          sudo install ci-run /usr/local/bin/
      - id: admit
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: ci-run bot event --admit >>"$GITHUB_OUTPUT"

  act:
    needs: admit
    if: needs.admit.outputs.act == 'true'
    runs-on: [self-hosted, "${{ vars.CI_RUN_RUNNER || 'gpu' }}"]
    # The concurrency group is how the run, kill and skip commands cancel an earlier run, whichever runner it is on.
    concurrency:
      group: bot-${{ github.event.issue.number || github.event.merge_group.head_sha }}
      cancel-in-progress: true
    steps:
      - env:
          GITHUB_TOKEN: ${{ github.token }}
        # With exec, the signal that cancels the job reaches ci-run and not only the shell.
        run: exec ci-run bot event
