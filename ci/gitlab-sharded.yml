# For the note on merge requests, add a masked variable AQE_GITLAB_TOKEN with the api scope.
include:
  - remote: https://raw.githubusercontent.com/OWNER/pytest-aqe/v0.1.0/templates/aqe-sharded.yml
    inputs:
      package: git+https://github.com/OWNER/pytest-aqe@v0.1.0
      image: python:3.14
      install: "python -m pip install --editable . pytest"
      shards: 4
