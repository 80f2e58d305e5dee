# Calls that are unsafe whatever reaches them, or whose input may come from another function.
rules:
  - id: sql-from-text
    message: An SQL statement is built from text and values.
    metadata:
      title: SQL built from text
      cwe: CWE-89
      owasp: A03:2021 Injection
      fix: Keep the statement constant, and pass the values as its parameters.
    severity: WARNING
    languages: [python]
    mode: taint
    pattern-sources:
      - patterns:
          - pattern-either:
              - pattern: f"...{$VALUE}..."
              - pattern: '"..." % $VALUE'
              - pattern: '"..." + $VALUE'
              - pattern: '"...".format(...)'
          - pattern-not: '"..."'
          # A value follows a quote or a comparison. A table's name could be no parameter.
          - pattern-regex: (?i)f?("""|"|')\s*(select|insert|update|delete)\s((?!\1)[\s\S])*?([=<>]\s*|like\s+|['(]%?)(?=\{|%[sd]|\1\s*\+)((?!\1)[\s\S])*\1.*
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: $DB.execute($SQL, ...)
              - pattern: $DB.executemany($SQL, ...)
              - pattern: $DB.executescript($SQL, ...)
              - pattern: $MODEL.objects.raw($SQL, ...)
          - focus-metavariable: $SQL

  - id: shell-from-text
    message: A shell runs a command that is built from text and values.
    metadata:
      title: Shell command built from text
      cwe: CWE-78
      owasp: A03:2021 Injection
      fix: Give subprocess a list, and use no shell. Else pass each value through shlex.quote.
    severity: WARNING
    languages: [python]
    mode: taint
    pattern-sources:
      - patterns:
          - pattern-either:
              - pattern: f"...{$VALUE}..."
              - pattern: '"..." % $VALUE'
              - pattern: '"..." + $VALUE'
              - pattern: '"...".format($VALUE, ...)'
          - pattern-not: '"..."'
          - metavariable-regex:
              metavariable: $VALUE
              regex: ^(?!(shlex\.)?(quote|join)\(|int\()
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: os.system($COMMAND)
              - pattern: os.popen($COMMAND, ...)
              - pattern: subprocess.getoutput($COMMAND)
              - pattern: subprocess.$RUN($COMMAND, ..., shell=True, ...)
          - focus-metavariable: $COMMAND

  - id: unsafe-yaml
    message: This YAML loader can build any Python object.
    metadata:
      title: Unsafe YAML loader
      cwe: CWE-502
      owasp: A08:2021 Software and Data Integrity Failures
      fix: Use yaml.safe_load.
    severity: WARNING
    languages: [python]
    pattern-either:
      - pattern: yaml.unsafe_load(...)
      - pattern: yaml.unsafe_load_all(...)
      - pattern: yaml.load($DATA)
      - patterns:
          - pattern-either:
              - pattern: yaml.$LOAD($DATA, $LOADER)
              - pattern: yaml.$LOAD($DATA, Loader=$LOADER)
          - metavariable-regex:
              metavariable: $LOADER
              regex: ^(yaml\.)?C?(Unsafe)?Loader$

  - id: xxe
    message: This XML parser fetches external entities.
    metadata:
      title: XML external entities
      cwe: CWE-611
      owasp: A05:2021 Security Misconfiguration
      fix: Leave external entities off, or parse with defusedxml.
    severity: ERROR
    languages: [python]
    pattern-either:
      - pattern: $PARSER.setFeature(xml.sax.handler.feature_external_ges, True)
      - pattern: $PARSER.setFeature(xml.sax.handler.feature_external_pes, True)
      - pattern: lxml.etree.$PARSER(..., resolve_entities=True, ...)
      - pattern: lxml.etree.$PARSER(..., no_network=False, ...)

  - id: weak-hash
    message: MD5 and SHA-1 are broken for signatures, passwords and integrity.
    metadata:
      title: Weak hash
      cwe: CWE-328
      owasp: A02:2021 Cryptographic Failures
      fix: >-
        Use SHA-256, or scrypt for passwords. If no security depends on it, say so with
        usedforsecurity=False.
    severity: WARNING
    languages: [python]
    patterns:
      - pattern-either:
          - pattern: hashlib.md5(...)
          - pattern: hashlib.sha1(...)
          - patterns:
              - pattern: hashlib.new($NAME, ...)
              - metavariable-regex:
                  metavariable: $NAME
                  regex: (?i)^["'](md[245]|sha-?1?)["']$
          - pattern: cryptography.hazmat.primitives.hashes.MD5()
          - pattern: Crypto.Hash.MD5.new(...)
          - pattern: Crypto.Hash.SHA1.new(...)
      - pattern-not: $HASH(..., usedforsecurity=False, ...)

  - id: weak-cipher
    message: This cipher or mode is broken.
    metadata:
      title: Weak cipher
      cwe: CWE-327
      owasp: A02:2021 Cryptographic Failures
      fix: Use AES-GCM or ChaCha20-Poly1305, and TLS 1.2 or later.
    severity: ERROR
    languages: [python]
    pattern-either:
      - patterns:
          - pattern-either:
              - pattern: Crypto.Cipher.$CIPHER.new(...)
              - pattern: Cryptodome.Cipher.$CIPHER.new(...)
              - pattern: cryptography.hazmat.primitives.ciphers.algorithms.$CIPHER(...)
          - metavariable-regex:
              metavariable: $CIPHER
              regex: ^(DES3?|TripleDES|ARC[24]|Blowfish|IDEA|XOR)$
      - pattern: $CIPHER.new($KEY, $CIPHER.MODE_ECB, ...)
      - pattern: cryptography.hazmat.primitives.ciphers.modes.ECB()
      - pattern: ssl.PROTOCOL_SSLv3
      - pattern: ssl.PROTOCOL_TLSv1
      - pattern: ssl.PROTOCOL_TLSv1_1

  - id: short-key
    message: A key of fewer than 2,048 bits can be broken.
    metadata:
      title: Short key
      cwe: CWE-326
      owasp: A02:2021 Cryptographic Failures
      fix: Use at least 2,048 bits.
    severity: ERROR
    languages: [python]
    patterns:
      - pattern-either:
          - pattern: $KIND.generate_private_key(..., key_size=$BITS, ...)
          - pattern: RSA.generate($BITS, ...)
          - pattern: DSA.generate($BITS, ...)
      - metavariable-comparison:
          comparison: $BITS < 2048

  - id: guessable-secret
    message: A secret comes from the random module, whose output can be predicted.
    metadata:
      title: Guessable secret
      cwe: CWE-330
      owasp: A02:2021 Cryptographic Failures
      fix: Use the secrets module.
    severity: WARNING
    languages: [python]
    mode: taint
    pattern-sources:
      - patterns:
          - pattern: random.$DRAW(...)
          - pattern-not: random.SystemRandom(...)
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: $NAME = $VALUE
              - pattern: $HOLDER[$NAME] = $VALUE
          - metavariable-regex:
              metavariable: $NAME
              regex: (?i).*(token|secret|passw|nonce|salt|otp|session|cookie|api_?key)
          - focus-metavariable: $VALUE
      - patterns:
          - pattern: $RESPONSE.set_cookie($NAME, $VALUE, ...)
          - focus-metavariable: $VALUE

  - id: tls-not-checked
    message: The other side's certificate or host key is not checked.
    metadata:
      title: TLS checks switched off
      cwe: CWE-295
      owasp: A07:2021 Identification and Authentication Failures
      fix: Leave the check on. For a private authority, give the path of its certificate.
    severity: ERROR
    languages: [python]
    pattern-either:
      - pattern: requests.$SEND(..., verify=False, ...)
      - pattern: httpx.$SEND(..., verify=False, ...)
      - patterns:
          - pattern: $SESSION.$SEND(..., verify=False, ...)
          - metavariable-regex:
              metavariable: $SEND
              regex: ^(get|post|put|patch|delete|head|request)$
      - pattern: aiohttp.TCPConnector(..., ssl=False, ...)
      - pattern: ssl._create_unverified_context
      - pattern: $CONTEXT.check_hostname = False
      - pattern: $CONTEXT.verify_mode = ssl.CERT_NONE
      - pattern: $CONNECT(..., cert_reqs=ssl.CERT_NONE, ...)
      - pattern: $CLIENT.set_missing_host_key_policy(paramiko.AutoAddPolicy())

  - id: token-not-checked
    message: A JSON Web Token is accepted without its signature.
    metadata:
      title: Signature not checked
      cwe: CWE-347
      owasp: A02:2021 Cryptographic Failures
      fix: Decode with the key and a fixed list of algorithms.
    severity: WARNING
    languages: [python]
    pattern-either:
      - pattern: 'jwt.decode(..., options={..., "verify_signature": False, ...}, ...)'
      - pattern: jwt.decode(..., verify=False, ...)
      - pattern: jwt.decode(..., algorithms=[..., "none", ...], ...)

  - id: debugger-on
    message: The debugger lets whoever reaches the server run code.
    metadata:
      title: Debugger switched on
      cwe: CWE-489
      owasp: A05:2021 Security Misconfiguration
      fix: Take the setting from the environment, and leave it off by default.
    severity: WARNING
    languages: [python]
    patterns:
      - pattern-inside: |
          $APP = flask.Flask(...)
          ...
      - pattern: $APP.run(..., debug=True, ...)

  - id: insecure-cookie
    message: This cookie is sent without TLS too.
    metadata:
      title: Cookie without Secure
      cwe: CWE-614
      owasp: A05:2021 Security Misconfiguration
      fix: Pass secure=True.
    severity: WARNING
    languages: [python]
    pattern: $RESPONSE.set_cookie(..., secure=False, ...)
