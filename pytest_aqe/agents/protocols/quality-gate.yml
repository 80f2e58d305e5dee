description: Run the owed tests, weigh the change, and decide.
parameters: {base: null}
steps:
  tests: {run: test}
  risk: {run: analyze diff, with: {base: $base}, depends_on: [tests]}
  gate: {run: gate, with: {base: $base}, depends_on: [tests, risk], when: always}
