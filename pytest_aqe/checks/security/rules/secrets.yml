# What a rule of CWE-798 matches is masked in all output, so it must match the secret alone.
rules:
  - id: hard-coded-secret
    message: A password or a key is written in the code.
    metadata:
      title: Hard-coded secret
      cwe: CWE-798
      owasp: A07:2021 Identification and Authentication Failures
      fix: Replace it, since the history keeps it, and read the new one from the environment.
    severity: ERROR
    languages: [python]
    patterns:
      - pattern-either:
          - pattern: $NAME = $SECRET
          - pattern: $HOLDER[$NAME] = $SECRET
          - pattern: $CALL(..., $NAME=$SECRET, ...)
          - pattern: "{..., $NAME: $SECRET, ...}"
          - pattern: $NAME == $SECRET
      - metavariable-regex:
          metavariable: $NAME
          regex: (?i)^[\w."']*(passw(or)?d|passphrase|secret|(secret|api|access|private|signing)_?key|(auth|access|api|bearer|refresh)_?token)["']?$
      # Not a name, a path, a template or a placeholder.
      - metavariable-regex:
          metavariable: $SECRET
          regex: (?i)^b?(["'])(?!(\w+_)?(password|secret|token)(_\w+)?["']|[<{$%/]|.*(example|dummy|your[_-]|xxxx|\*\*\*)|[a-z_]+(\.[a-z_]+)+["'])[^\s"']{6,}\1$
      - focus-metavariable: $SECRET

  - id: known-credential
    message: This has the form of a service's token, or of a private key.
    metadata:
      title: Credential in the code
      cwe: CWE-798
      owasp: A07:2021 Identification and Authentication Failures
      fix: Revoke it, since the history keeps it, and read the new one from the environment.
    severity: ERROR
    languages: [python]
    pattern-either:
      - pattern-regex: \b(?:AKIA|ASIA)(?![A-Z0-9]*EXAMPLE)[A-Z0-9]{16}\b
      - pattern-regex: \b(?:gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{60,}|glpat-[\w-]{20,})
      - pattern-regex: \b(?:xox[abprs]-[\w-]{20,}|[sr]k_live_\w{20,}|sk-(?:ant|proj)-[\w-]{30,})
      - pattern-regex: \b(?:AIza[\w-]{35}|pypi-AgE[\w-]{50,})
      - pattern-regex: -----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)*\K[A-Za-z0-9+/]{40}[A-Za-z0-9+/=\s\\]*
      - pattern-regex: \b(?:postgres(?:ql)?|mysql|mongodb|redis|amqp)[\w+]*://[\w.-]*:\K(?![{$%<]|password@|secret@)[^\s@/"']{6,}(?=@)
