# A GitLab CI component that splits the owed tests over several jobs.
# It also works as a plain include: see docs/ci.md.
spec:
  inputs:
    package:
      description: Where pip finds pytest-aqe, as a git+https URL or a path. It is not on PyPI.
    install:
      description: The shell commands that install your project and its test dependencies.
      default: python -m pip install .
    args:
      description: pytest's arguments, quoted as for a shell.
      default: ""
    python:
      description: The interpreter of the environment that `install` fills.
      default: python
    image:
      description: It needs Python 3.11 or later, and git.
      default: python:3.14
    shards:
      type: number
      default: 4
    job:
      description: The name of the job that gates. The others are named after it.
      default: aqe
    stage:
      default: test
    folder:
      description: pytest's rootdir.
      default: .
    results:
      description: Patterns of other tools' JUnit XML, LCOV, Cobertura or SARIF files, one to a line.
      default: ""
    checks:
      description: Checks for the gate beside those in the settings, such as `security, a11y`.
      default: ""
    effort:
      description: As for `--aqe-effort`. If empty, the project's setting counts.
      default: auto
    label:
      description: The label that makes a merge request run every test.
      default: aqe-all
---
".$[[ inputs.job ]]":
  stage: $[[ inputs.stage ]]
  image: $[[ inputs.image ]]
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    AQE_PACKAGE: $[[ inputs.package ]]
    AQE_PYTHON: $[[ inputs.python ]]
    AQE_ARGS: $[[ inputs.args ]]
    AQE_FOLDER: $[[ inputs.folder ]]
    AQE_RESULTS: $[[ inputs.results ]]
    AQE_CHECKS: $[[ inputs.checks ]]
    AQE_LABEL: $[[ inputs.label ]]
    AQE_EFFORT: $[[ inputs.effort ]]
  before_script:
    - cd "$AQE_FOLDER"
    - $[[ inputs.install ]]
    - |
      aqe() { "$AQE_PYTHON" -P -m pytest_aqe "$@"; }
      add() {
        if "$AQE_PYTHON" -P -c 'import pip' 2>/dev/null; then
          "$AQE_PYTHON" -P -m pip install --quiet "$1"
        else
          uv pip install --quiet --compile-bytecode --python "$AQE_PYTHON" "$1"
        fi
      }
      add "$AQE_PACKAGE"
      # If any of this fails, the gate says what is missing.
      add_extras() {
        extras=$(aqe ci extras --base="$AQE_BASE" --checks="$AQE_CHECKS") || true
        case $extras:$AQE_PACKAGE in
          :*) ;;
          *://*) add "pytest-aqe[$extras] @ $AQE_PACKAGE" || true ;;
          *) add "${AQE_PACKAGE}[$extras]" || true ;;
        esac
        case $extras in *security*) aqe security install || true ;; esac
      }

"$[[ inputs.job ]]-plan":
  extends: ".$[[ inputs.job ]]"
  # Only this ref reads it. The default branch's state comes from its artifact.
  cache:
    key: $[[ inputs.job ]]-$CI_MERGE_REQUEST_IID-$CI_COMMIT_REF_SLUG
    paths:
      - $[[ inputs.folder ]]/.aqe/state.db
    policy: pull
  script:
    - decided=$(aqe ci prepare --label="$AQE_LABEL" --step=plan --state-job="${CI_JOB_NAME%-plan}")
    - eval "$decided"
    - add_extras
    - aqe ci plan --args="$AQE_ARGS" --everything="$AQE_EVERYTHING" --effort="$AQE_EFFORT" --shards="$[[ inputs.shards ]]"
  artifacts:
    paths:
      - $[[ inputs.folder ]]/.aqe
    expire_in: 1 week

"$[[ inputs.job ]]-shard":
  extends: ".$[[ inputs.job ]]"
  needs: ["$[[ inputs.job ]]-plan"]
  parallel: $[[ inputs.shards ]]
  script:
    - decided=$(aqe ci prepare --label="$AQE_LABEL" --step=shard)
    - eval "$decided"
    - add_extras
    - aqe ci test --args="$AQE_ARGS" --everything="$AQE_EVERYTHING" --effort="$AQE_EFFORT" --shard="${CI_NODE_INDEX:-1}/$CI_NODE_TOTAL"
  artifacts:
    paths:
      - $[[ inputs.folder ]]/.aqe/from-shards
    when: always
    expire_in: 1 week

"$[[ inputs.job ]]":
  extends: ".$[[ inputs.job ]]"
  needs: ["$[[ inputs.job ]]-shard"]
  when: always
  cache:
    key: $[[ inputs.job ]]-$CI_MERGE_REQUEST_IID-$CI_COMMIT_REF_SLUG
    paths:
      - $[[ inputs.folder ]]/.aqe/state.db
    policy: push
    when: always
  script:
    - decided=$(aqe ci prepare --label="$AQE_LABEL" --step=merge)
    - eval "$decided"
    - add_extras
    - code=0; aqe ci judge --base="$AQE_BASE" --results="$AQE_RESULTS" --checks="$AQE_CHECKS" --step=merge || code=$?
    - if [ "$AQE_COMMENT" = true ]; then aqe comment --name="$CI_JOB_NAME" || echo "The verdict stands."; fi
    - exit "$code"
  coverage: '/^aqe coverage: \d+\.\d+%$/'
  artifacts:
    when: always
    paths:
      - $[[ inputs.folder ]]/aqe-reports
      - $[[ inputs.folder ]]/.aqe/state.db
    reports:
      junit: $[[ inputs.folder ]]/aqe-reports/junit.xml
      codequality: $[[ inputs.folder ]]/aqe-reports/codequality.json
      coverage_report:
        coverage_format: cobertura
        path: $[[ inputs.folder ]]/aqe-reports/cobertura.xml
