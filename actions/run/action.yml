name: pytest-aqe
description: Runs the tests that a change can reach, gates the change, and tells its author why.

inputs:
  args:
    description: pytest's arguments, quoted as for a shell. Nothing in them is expanded.
    default: ""
  python:
    description: The interpreter of the environment that has your project and its test dependencies.
    default: python
  working-directory:
    description: pytest's rootdir.
    default: .
  name:
    description: Tells apart the jobs of a matrix or a monorepo. Each has its own state and comment.
    default: ""
  results:
    description: Patterns of other tools' JUnit XML, LCOV, Cobertura or SARIF files, one to a line.
    default: ""
  label:
    description: The label that makes a pull request run every test.
    default: aqe-all
  comment:
    description: Whether to comment on pull requests. It needs `pull-requests` write access.
    default: "true"
  upload-sarif:
    description: Whether to upload findings to code scanning. It needs `security-events` write access.
    default: "false"
  token:
    description: For fetching history and for the comment. The tests never see it.
    default: ${{ github.token }}

outputs:
  decision:
    description: deploy, warn or block.
    value: ${{ steps.gate.outputs.decision }}
  confidence:
    description: How much of what the gate asks for was measured, from 0 to 1.
    value: ${{ steps.gate.outputs.confidence }}
  failures:
    description: How many tests failed.
    value: ${{ steps.gate.outputs.failures }}
  coverage:
    description: Line coverage in percent. Empty if it was not measured.
    value: ${{ steps.gate.outputs.coverage }}
  patch-coverage:
    description: That of the changed statements. Empty if it was not measured.
    value: ${{ steps.gate.outputs.patch-coverage }}
  seconds-saved:
    description: The recorded time of the tests that did not have to run.
    value: ${{ steps.gate.outputs.seconds-saved }}
  reports:
    description: The folder of the reports.
    value: ${{ steps.prepare.outputs.state }}/reports

runs:
  using: composite
  steps:
    - name: Install pytest-aqe
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
      # An environment that uv has made has no pip.
      run: |
        if "$PYTHON" -P -c 'import pip' 2>/dev/null; then
          "$PYTHON" -P -m pip install --quiet "$GITHUB_ACTION_PATH/../.."
        else
          uv pip install --quiet --compile-bytecode --python "$PYTHON" "$GITHUB_ACTION_PATH/../.."
        fi

    - name: Find the base
      id: prepare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        AQE_NAME: ${{ inputs.name }}
        AQE_LABEL: ${{ inputs.label }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        "$PYTHON" -P -m pytest_aqe ci prepare --name="$AQE_NAME" --label="$AQE_LABEL"

    - name: Restore state
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.prepare.outputs.state }}/state.db
        key: ${{ steps.prepare.outputs.save-key || 'aqe-never-saved' }}
        restore-keys: ${{ steps.prepare.outputs.restore-keys }}

    - name: Run the tests
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        AQE_PYTHON: ${{ inputs.python }}
        AQE_ARGS: ${{ inputs.args }}
        AQE_EVERYTHING: ${{ steps.prepare.outputs.everything }}
      run: |
        "$AQE_PYTHON" -P -m pytest_aqe ci test --args="$AQE_ARGS" --everything="$AQE_EVERYTHING"

    - name: Gate
      id: gate
      if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        AQE_BASE: ${{ steps.prepare.outputs.base }}
        AQE_NAME: ${{ inputs.name }}
        AQE_RESULTS: ${{ inputs.results }}
      run: |
        "$PYTHON" -P -m pytest_aqe ci judge --base="$AQE_BASE" --results="$AQE_RESULTS" --name="$AQE_NAME"

    - name: Save state
      if: ${{ always() && steps.prepare.outputs.save-key }}
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.prepare.outputs.state }}/state.db
        key: ${{ steps.prepare.outputs.save-key }}

    - name: Comment
      if: ${{ !cancelled() && inputs.comment == 'true' && steps.prepare.outputs.may-comment == 'true' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        AQE_NAME: ${{ inputs.name }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        "$PYTHON" -P -m pytest_aqe comment --name="$AQE_NAME" ||
          echo "::warning title=aqe::The comment was not posted. The verdict stands."

    - name: Keep the reports
      if: ${{ !cancelled() && steps.gate.outputs.decision }}
      continue-on-error: true # GitHub Enterprise Server does not support it
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: aqe-reports${{ inputs.name && '-' || '' }}${{ inputs.name }}
        path: ${{ steps.prepare.outputs.state }}/reports
        include-hidden-files: true
        overwrite: true

    - name: Upload SARIF
      if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.gate.outputs.decision && github.event_name != 'merge_group' }}
      continue-on-error: true
      uses: github/codeql-action/upload-sarif@8aad20d150bbac5944a9f9d289da16a4b0d87c1e # v4.36.2
      with:
        sarif_file: ${{ steps.prepare.outputs.state }}/reports/results.sarif
        category: aqe-${{ inputs.name }}
