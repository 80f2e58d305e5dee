description: What broke, what is risky, and what to do first.
steps:
  tests: {title: What broke, run: test}
  flaky: {title: What is flaky, run: flaky, with: {limit: 5}, depends_on: [tests]}
  risk: {title: What is risky, run: analyze files, with: {limit: 5}, depends_on: [tests]}
  work: {title: What to do first, run: claims, with: {limit: 8}, depends_on: [risk], when: always}
