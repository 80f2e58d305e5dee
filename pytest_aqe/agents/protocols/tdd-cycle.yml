description: One turn of red, green and refactor. Run it after each edit.
parameters: {base: HEAD}
steps:
  tests: {title: Red or green, run: test}
  untested: {title: "Green: code that no test asked for", run: coverage, with: {base: $base}, depends_on: [tests], when: ok}
  unpinned: {title: "Green: the next tests to write", run: mutate, with: {base: $base}, depends_on: [tests], when: ok}
  refactor: {title: Refactor, run: analyze complexity, with: {limit: 3}, depends_on: [tests], when: ok}
