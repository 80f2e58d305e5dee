# For the note on merge requests, add a masked variable AQE_GITLAB_TOKEN with the api scope.
include:
  - remote: %raw/%ref/templates/aqe.yml
    inputs:
      package: git+https://%host/%path@%ref
      image: python:%version
      install: %install_line%template_inputs
