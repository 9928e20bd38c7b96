# /bot commands in comments. Copy to .github/workflows/ on the default branch, and require the status `ci-run`.
# The GPU runner needs ci-run, git and what your tests import. Neither job uses actions/checkout: the bot fetches the
# approved commit itself, and keeps the token from it.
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
  # Answers help, typos and refusals, so that those neither take the GPU runner nor cancel a run.
  admit:
    if: >-
      github.event_name == 'merge_group' ||
      github.event.issue.pull_request && github.event.comment.user.type != 'Bot' && contains(github.event.comment.body, '/bot')
    runs-on: ubuntu-latest
    timeout-minutes: 15
    outputs:
      act: ${{ steps.admit.outputs.act }}
    steps:
      # Set these two variables of the repository to a build of ci-run for Linux, and its SHA-256.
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
    # This is how run, kill and skip stop the earlier run, on whichever runner it is.
    concurrency:
      group: bot-${{ github.event.issue.number || github.event.merge_group.head_sha }}
      cancel-in-progress: true
    steps:
      - env:
          GITHUB_TOKEN: ${{ github.token }}
        # With exec, a cancel reaches ci-run and not only the shell.
        run: exec ci-run bot event
