description: See what a change reaches, run it, and check that the tests would notice a fault in it.
parameters: {base: HEAD}
steps:
  tests: {run: test}
  reach: {run: kg impact, with: {base: $base}, depends_on: [tests]}
  risk: {run: analyze diff, with: {base: $base}, depends_on: [tests]}
  mutants: {run: mutate, with: {base: $base}, depends_on: [tests], when: ok}
