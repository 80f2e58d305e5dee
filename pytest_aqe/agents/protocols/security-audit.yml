description: Audit as the settings say, and sort the evidence by control.
parameters: {base: null}
steps:
  audit: {run: security audit, with: {base: $base}, retries: 1}
  controls: {run: security controls, depends_on: [audit]}
