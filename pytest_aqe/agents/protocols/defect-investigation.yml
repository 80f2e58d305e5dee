description: Find why the largest group of failures fails, and whether it has been seen before.
parameters: {base: null}
steps:
  tests: {run: test}
  cause:
    run: investigate
    with: {nodeid: $tests.causes.0.example, base: $base}
    depends_on: [tests]
    when: bad
  memory: {run: brain search, with: {text: $tests.causes.0.message}, depends_on: [tests], when: bad}
