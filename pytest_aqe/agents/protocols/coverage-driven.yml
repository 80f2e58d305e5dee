description: Find the riskiest untested code, and propose tests for it.
parameters: {base: null, write: false}
steps:
  tests: {run: test}
  gaps: {run: coverage gaps, with: {limit: 4}, depends_on: [tests]}
  new-tests: {run: generate, with: {base: $base, write: $write}, depends_on: [tests], when: ok}
