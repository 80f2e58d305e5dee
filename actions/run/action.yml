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
    description: Each name has its own state and comment. The default is from the folder and the matrix.
    default: ""
  results:
    description: Patterns of other tools' JUnit XML, LCOV, Cobertura or SARIF files, one to a line.
    default: ""
  checks:
    description: Checks for the gate beside those in the settings, such as `security, a11y`.
    default: ""
  label:
    description: The label that makes a pull request run every test.
    default: aqe-all
  effort:
    description: As for `--aqe-effort`. If empty, the project's setting counts.
    default: auto
  step:
    description: In a sharded workflow, this job's part, which is `plan`, `shard` or `merge`.
    default: ""
  shards:
    description: For the plan, how many shards, or the time that each may take.
    default: 5m
  shard:
    description: For a shard, its entry in the plan's `shards` output.
    default: ""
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
  shards:
    description: From the plan, a JSON list for the matrix.
    value: ${{ steps.plan.outputs.shards }}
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
      run: bash "$GITHUB_ACTION_PATH/install.sh"

    - name: Find the base
      id: prepare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        AQE_NAME: ${{ inputs.name }}
        AQE_MATRIX: ${{ toJSON(matrix) }}
        AQE_LABEL: ${{ inputs.label }}
        AQE_STEP: ${{ inputs.step }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        "$PYTHON" -P -m pytest_aqe ci prepare --name="$AQE_NAME" --label="$AQE_LABEL" --step="$AQE_STEP"

    - name: Install what the checks need
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        AQE_BASE: ${{ steps.prepare.outputs.base }}
        AQE_CHECKS: ${{ inputs.checks }}
      # If any of this fails, the gate says what is missing.
      run: |
        extras=$("$PYTHON" -P -m pytest_aqe ci extras --base="$AQE_BASE" --checks="$AQE_CHECKS") || true
        if [[ $extras ]]; then bash "$GITHUB_ACTION_PATH/install.sh" "[$extras]" || true; fi
        if [[ $extras == *security* ]]; then "$PYTHON" -P -m pytest_aqe security install || true; fi

    - name: Restore state
      if: ${{ inputs.step == '' || inputs.step == 'plan' }}
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.prepare.outputs.state }}/state.db
        key: ${{ steps.prepare.outputs.save-key || 'aqe-never-saved' }}
        restore-keys: ${{ steps.prepare.outputs.restore-keys }}

    - name: Freeze the plan
      id: plan
      if: ${{ inputs.step == 'plan' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        AQE_PYTHON: ${{ inputs.python }}
        AQE_ARGS: ${{ inputs.args }}
        AQE_EFFORT: ${{ inputs.effort }}
        AQE_EVERYTHING: ${{ steps.prepare.outputs.everything }}
        AQE_SHARD: ${{ inputs.shards }}
      run: |
        "$AQE_PYTHON" -P -m pytest_aqe ci plan --args="$AQE_ARGS" --everything="$AQE_EVERYTHING" \
          --effort="$AQE_EFFORT" --shards="$AQE_SHARD"

    - name: Hand the plan and the state to the shards
      if: ${{ inputs.step == 'plan' }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: aqe-plan-${{ steps.prepare.outputs.name }}
        path: ${{ steps.prepare.outputs.state }}
        include-hidden-files: true
        overwrite: true

    - name: Take the plan and the state
      if: ${{ inputs.step == 'shard' }}
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: aqe-plan-${{ steps.prepare.outputs.name }}
        path: ${{ steps.prepare.outputs.state }}

    - name: Run the tests
      id: test
      if: ${{ inputs.step == '' || inputs.step == 'shard' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        AQE_PYTHON: ${{ inputs.python }}
        AQE_ARGS: ${{ inputs.args }}
        AQE_EFFORT: ${{ inputs.effort }}
        AQE_EVERYTHING: ${{ steps.prepare.outputs.everything }}
        AQE_SHARD: ${{ inputs.shard }}
      run: |
        "$AQE_PYTHON" -P -m pytest_aqe ci test --args="$AQE_ARGS" --everything="$AQE_EVERYTHING" \
          --effort="$AQE_EFFORT" --shard="$AQE_SHARD"

    - name: Hand the shard's results on
      if: ${{ !cancelled() && steps.test.outputs.number }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: aqe-shard-${{ steps.prepare.outputs.name }}+${{ steps.test.outputs.number }}
        path: ${{ steps.prepare.outputs.state }}/from-shards
        include-hidden-files: true
        overwrite: true

    - name: Take the results of the shards
      if: ${{ inputs.step == 'merge' }}
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: aqe-shard-${{ steps.prepare.outputs.name }}+*
        path: ${{ steps.prepare.outputs.state }}/from-shards
        merge-multiple: true

    - name: Gate
      id: gate
      if: ${{ !cancelled() && steps.prepare.outcome == 'success' && (inputs.step == '' || inputs.step == 'merge') }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        AQE_BASE: ${{ steps.prepare.outputs.base }}
        AQE_NAME: ${{ steps.prepare.outputs.name }}
        AQE_RESULTS: ${{ inputs.results }}
        AQE_CHECKS: ${{ inputs.checks }}
        AQE_STEP: ${{ inputs.step }}
      run: |
        "$PYTHON" -P -m pytest_aqe ci judge --base="$AQE_BASE" --results="$AQE_RESULTS" \
          --checks="$AQE_CHECKS" --name="$AQE_NAME" --step="$AQE_STEP"

    - name: Save state
      if: ${{ always() && steps.prepare.outputs.save-key && (inputs.step == '' || inputs.step == 'merge') }}
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.prepare.outputs.state }}/state.db
        key: ${{ steps.prepare.outputs.save-key }}

    - name: Comment
      if: ${{ !cancelled() && inputs.comment == 'true' && steps.gate.outputs.decision && steps.prepare.outputs.may-comment == 'true' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        AQE_NAME: ${{ steps.prepare.outputs.name }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        "$PYTHON" -P -m pytest_aqe comment --name="$AQE_NAME" ||
          echo "::warning title=aqe::The comment was not posted. The verdict stands."

    - name: Keep the reports
      if: ${{ !cancelled() && steps.gate.outputs.decision }}
      continue-on-error: true # GitHub Enterprise Server does not support it
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: aqe-reports${{ steps.prepare.outputs.name && '-' || '' }}${{ steps.prepare.outputs.name }}
        path: ${{ steps.prepare.outputs.state }}/reports
        include-hidden-files: true
        overwrite: true

    - name: Upload SARIF
      if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.gate.outputs.decision && github.event_name != 'merge_group' }}
      continue-on-error: true
      uses: github/codeql-action/upload-sarif@8aad20d150bbac5944a9f9d289da16a4b0d87c1e # v4.36.2
      with:
        sarif_file: ${{ steps.prepare.outputs.state }}/reports/results.sarif
        category: aqe-${{ steps.prepare.outputs.name }}
