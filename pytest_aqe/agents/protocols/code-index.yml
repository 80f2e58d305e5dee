description: Index the code, and show its cycles, untested boundaries and complexity.
steps:
  index: {run: kg index}
  structure: {run: kg structure, depends_on: [index]}
  complexity: {run: analyze complexity, with: {limit: 4}, depends_on: [index]}
