name: pytest-aqe comment
description: >-
  Posts the verdict of a pull request whose own job has no write access, as from a fork or
  Dependabot. Use it on `workflow_run`. It checks nothing out, and reads the artifact as data.

inputs:
  token:
    description: It needs `actions` read access and `pull-requests` write access.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Install pytest-aqe
      shell: bash
      run: |
        python -m venv "$RUNNER_TEMP/aqe-venv"
        "$RUNNER_TEMP/aqe-venv/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH/../.."

    - name: Download the verdict
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: aqe-reports*
        path: ${{ runner.temp }}/aqe-untrusted
        run-id: ${{ github.event.workflow_run.id }}
        github-token: ${{ inputs.token }}

    - name: Comment
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
      # One artifact is unpacked in the folder itself, and several each in a folder of its name.
      run: |
        cd "$RUNNER_TEMP/aqe-untrusted"
        shopt -s nullglob
        files=(./gate.jso[n] ./aqe-reports*/gate.json)
        for file in "${files[@]:0:20}"; do
          name=$(dirname "$file")
          "$RUNNER_TEMP/aqe-venv/bin/python" -I -m pytest_aqe comment \
            --name="${name#./aqe-reports-}" --verdict="$file"
        done
