# Posts the comment for pull requests from forks and Dependabot, whose own jobs cannot.
name: aqe comment

on:
  workflow_run: # zizmor: ignore[dangerous-triggers] it runs none of the pull request's code
    workflows: [aqe]
    types: [completed]

permissions: {}

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request'
      && github.event.workflow_run.conclusion != 'cancelled'
      && (github.event.workflow_run.head_repository.full_name != github.repository
      || github.event.workflow_run.actor.login == 'dependabot[bot]')
    runs-on: ubuntu-latest
    permissions:
      actions: read # for the artifact
      pull-requests: write # for the comment
    steps:
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.14"
      - uses: OWNER/pytest-aqe/actions/comment@v0.1.0
