# Rules that follow a request's data to a call that trusts it, within one function.
rules:
  - id: sql-injection
    message: Data from a request becomes part of an SQL statement.
    metadata:
      title: SQL injection
      cwe: CWE-89
      owasp: A03:2021 Injection
      fix: Keep the statement constant, and pass the values as its parameters.
    severity: ERROR
    languages: [python]
    mode: taint
    options: &options
      taint_assume_safe_booleans: true
      taint_assume_safe_numbers: true
      taint_assume_safe_indexes: true
    pattern-sources: &request
      - patterns:
          - pattern-either:
              - pattern: flask.request.$PART
              - pattern: request.$PART
              - pattern: self.request.$PART
              - pattern: req.$PART
          - metavariable-regex:
              metavariable: $PART
              regex: ^(args|form|values|json|get_json|data|get_data|cookies|headers|files|path|full_path|url|query_string|view_args|stream|GET|POST|COOKIES|FILES|META|body|query_params|path_params|query|match_info|params|media|get_param|arguments)$
      - patterns:
          - pattern: self.$GET(...)
          - metavariable-regex:
              metavariable: $GET
              regex: ^get_(query_|body_)?arguments?$
      - patterns:
          - pattern-either:
              - pattern: self.path
              - pattern: self.headers
              - pattern: self.rfile
          - pattern-inside: |
              class $HANDLER(..., $BASE, ...):
                ...
          - metavariable-regex:
              metavariable: $BASE
              regex: .*HTTPRequestHandler$
      # The parameters of a route, but for those that the framework supplies or converts.
      - patterns:
          - pattern-inside: |
              @$APP.$ROUTE($URL, ...)
              def $VIEW(..., $PARAMETER, ...):
                ...
          - metavariable-regex:
              metavariable: $ROUTE
              regex: ^(route|get|post|put|patch|delete|api_route)$
          - metavariable-regex:
              metavariable: $URL
              regex: ^.?.(?!.*<(int|float|uuid):)/
          - metavariable-regex:
              metavariable: $PARAMETER
              regex: ^(?!(self|request|response|db|session)$)
          - pattern-not-inside: |
              def $VIEW(..., $PARAMETER: int, ...):
                ...
          - pattern-not-inside: |
              def $VIEW(..., $PARAMETER=Depends(...), ...):
                ...
          - focus-metavariable: $PARAMETER
    pattern-sanitizers:
      - &converted
        pattern-either:
          - pattern: int(...)
          - pattern: float(...)
          - pattern: bool(...)
          - pattern: len(...)
          - pattern: uuid.UUID(...)
      - pattern: psycopg2.sql.$PART(...)
      - pattern: psycopg.sql.$PART(...)
      - pattern: sqlalchemy.select(...)
      - pattern: $QUERY.$BUILD(...).where(...)
      - pattern: $QUERY.where(...)
      - pattern: $QUERY.filter_by(...)
      - pattern: $QUERY.bindparams(...)
      - pattern: $QUERY.values($KEY=$VALUE, ...)
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: $DB.execute($SQL, ...)
              - pattern: $DB.executemany($SQL, ...)
              - pattern: $DB.executescript($SQL, ...)
              - pattern: $DB.exec_driver_sql($SQL, ...)
              - pattern: $MODEL.objects.raw($SQL, ...)
              - pattern: $QUERY.extra(..., where=$SQL, ...)
              - pattern: django.db.models.expressions.RawSQL($SQL, ...)
              - pattern: sqlalchemy.text($SQL)
              - pattern: pandas.read_sql($SQL, ...)
          - focus-metavariable: $SQL

  - id: command-injection
    message: Data from a request becomes part of a command.
    metadata:
      title: Command injection
      cwe: CWE-78
      owasp: A03:2021 Injection
      fix: Give subprocess a list that starts with a fixed program, and use no shell.
    severity: ERROR
    languages: [python]
    mode: taint
    options: *options
    pattern-sources: *request
    pattern-propagators: &into-containers
      - pattern: $LIST.append($ITEM)
        from: $ITEM
        to: $LIST
      - pattern: $LIST.extend($ITEM)
        from: $ITEM
        to: $LIST
    pattern-sanitizers:
      - *converted
      - pattern: shlex.quote(...)
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: os.system($COMMAND)
              - pattern: os.popen($COMMAND, ...)
              - pattern: subprocess.getoutput($COMMAND)
              - pattern: subprocess.getstatusoutput($COMMAND)
              - pattern: asyncio.create_subprocess_shell($COMMAND, ...)
              - pattern: subprocess.$RUN($COMMAND, ..., shell=True, ...)
              - pattern: subprocess.$RUN([$SHELL, "-c", $COMMAND, ...], ...)
              - pattern: subprocess.$RUN([$COMMAND, ...], ...)
              - patterns:
                  - pattern: subprocess.$RUN($COMMAND, ...)
                  - pattern-not: subprocess.$RUN([...], ...)
          - focus-metavariable: $COMMAND

  - id: code-injection
    message: Data from a request is run as Python.
    metadata:
      title: Code injection
      cwe: CWE-94
      owasp: A03:2021 Injection
      fix: Parse it with json.loads or ast.literal_eval, or look it up in a fixed table.
    severity: ERROR
    languages: [python]
    mode: taint
    options: *options
    pattern-sources: *request
    pattern-sanitizers: [*converted]
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: eval($CODE, ...)
              - pattern: exec($CODE, ...)
              - pattern: __import__($CODE, ...)
              - pattern: importlib.import_module($CODE, ...)
          - focus-metavariable: $CODE

  - id: template-injection
    message: Data from a request becomes the source of a template.
    metadata:
      title: Template injection
      cwe: CWE-1336
      owasp: A03:2021 Injection
      fix: Keep the template constant, and pass the data as a variable.
    severity: ERROR
    languages: [python]
    mode: taint
    options: *options
    pattern-sources: *request
    pattern-sanitizers: [*converted]
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: flask.render_template_string($SOURCE, ...)
              - pattern: jinja2.Template($SOURCE, ...)
              - pattern: django.template.Template($SOURCE, ...)
              - pattern: mako.template.Template($SOURCE, ...)
              - pattern: tornado.template.Template($SOURCE, ...)
              - pattern: $ENVIRONMENT.from_string($SOURCE, ...)
          - focus-metavariable: $SOURCE

  - id: path-traversal
    message: Data from a request chooses a file.
    metadata:
      title: Path traversal
      cwe: CWE-22
      owasp: A01:2021 Broken Access Control
      fix: Keep only the file's name with os.path.basename, or join with werkzeug's safe_join.
    severity: ERROR
    languages: [python]
    mode: taint
    options: *options
    pattern-sources: *request
    pattern-sanitizers:
      - *converted
      - pattern: os.path.basename(...)
      - pattern: werkzeug.utils.secure_filename(...)
      - pattern: safe_join(...)
      - pattern: pathlib.Path(...).name
      - by-side-effect: true
        patterns:
          - pattern: $PATH.is_relative_to(...)
          - focus-metavariable: $PATH
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: open($PATH, ...)
              - pattern: io.open($PATH, ...)
              - pattern: codecs.open($PATH, ...)
              - pattern: flask.send_file($PATH, ...)
              - pattern: fastapi.responses.FileResponse($PATH, ...)
              - patterns:
                  - pattern: os.$ACT($PATH, ...)
                  - metavariable-regex:
                      metavariable: $ACT
                      regex: ^(open|remove|unlink|rmdir|rename|listdir|scandir|mkdir|makedirs|chmod)$
              - pattern: shutil.$ACT(..., $PATH, ...)
              - patterns:
                  - pattern: $PATH.$ACT(...)
                  - metavariable-regex:
                      metavariable: $ACT
                      regex: ^((read|write)_(text|bytes)|unlink|iterdir)$
          - focus-metavariable: $PATH

  - id: ssrf
    message: Data from a request chooses where the server sends a request.
    metadata:
      title: Server-side request forgery
      cwe: CWE-918
      owasp: A10:2021 Server-Side Request Forgery
      fix: Fix the scheme and the host, or check the host against a list.
    severity: ERROR
    languages: [python]
    mode: taint
    options: *options
    pattern-sources: *request
    pattern-sanitizers:
      - *converted
      - pattern: urllib.parse.quote(...)
      # Behind a fixed host, the data can only choose the path.
      - &fixed-host
        patterns:
          - pattern-either:
              - pattern: f"..."
              - pattern: '"..." + $REST'
              - pattern: '"..." % $REST'
              - pattern: '"...".format(...)'
          - pattern-regex: f?["'](https?://[\w.:-]+/|/\w).*
    pattern-sinks:
      - patterns:
          - pattern-either:
              - patterns:
                  - pattern-either:
                      - pattern: requests.$SEND($URL, ...)
                      - pattern: requests.$SEND(..., url=$URL, ...)
                      - pattern: httpx.$SEND($URL, ...)
                  - metavariable-regex:
                      metavariable: $SEND
                      regex: ^(get|post|put|patch|delete|head|options)$
              - pattern: requests.request($METHOD, $URL, ...)
              - pattern: httpx.request($METHOD, $URL, ...)
              - pattern: urllib.request.urlopen($URL, ...)
              - pattern: urllib.request.urlretrieve($URL, ...)
          - focus-metavariable: $URL

  - id: open-redirect
    message: Data from a request chooses where the browser is sent.
    metadata:
      title: Open redirect
      cwe: CWE-601
      owasp: A01:2021 Broken Access Control
      fix: Redirect to a named route, or check the host against a list.
    severity: WARNING
    languages: [python]
    mode: taint
    options: *options
    pattern-sources: *request
    pattern-sanitizers:
      - *converted
      - *fixed-host
      - pattern: flask.url_for(...)
      - pattern: django.urls.reverse(...)
      - pattern: request.path
      - pattern: request.url
      - by-side-effect: true
        patterns:
          - pattern: url_has_allowed_host_and_scheme($URL, ...)
          - focus-metavariable: $URL
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: flask.redirect($URL, ...)
              - pattern: django.shortcuts.redirect($URL, ...)
              - pattern: django.http.HttpResponseRedirect($URL, ...)
              - pattern: fastapi.responses.RedirectResponse($URL, ...)
          - focus-metavariable: $URL

  - id: cross-site-scripting
    message: Data from a request goes into HTML unescaped.
    metadata:
      title: Cross-site scripting
      cwe: CWE-79
      owasp: A03:2021 Injection
      fix: Render a template that escapes, or call html.escape on the data.
    severity: ERROR
    languages: [python]
    mode: taint
    options: *options
    pattern-sources: *request
    pattern-sanitizers:
      - *converted
      - pattern: html.escape(...)
      - pattern: markupsafe.escape(...)
      - pattern: django.utils.html.$ESCAPE(...)
      - pattern: bleach.clean(...)
      - pattern: flask.render_template(...)
      - pattern: render_to_string(...)
      - pattern: $TEMPLATE.render(...)
      - pattern: json.dumps(...)
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: markupsafe.Markup($HTML)
              - pattern: django.utils.safestring.mark_safe($HTML)
              - pattern: django.http.HttpResponse($HTML)
              - pattern: fastapi.responses.HTMLResponse($HTML)
          - focus-metavariable: $HTML
      - patterns:
          - pattern-inside: |
              @$APP.route(...)
              def $VIEW(...):
                ...
          - pattern-either:
              - pattern: return f"..."
              - pattern: return "..." + $REST
              - pattern: return "..." + $MORE + $REST
              - pattern: return "..." % $REST
              - pattern: return "...".format(...)

  - id: unsafe-deserialisation
    message: Data from a request is loaded by a format that can run code.
    metadata:
      title: Unsafe deserialisation
      cwe: CWE-502
      owasp: A08:2021 Software and Data Integrity Failures
      fix: Use JSON, or yaml.safe_load.
    severity: ERROR
    languages: [python]
    mode: taint
    options: *options
    pattern-sources: *request
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: pickle.loads($DATA, ...)
              - pattern: pickle.load($DATA, ...)
              - pattern: pickle.Unpickler($DATA, ...)
              - pattern: dill.$LOAD($DATA, ...)
              - pattern: marshal.loads($DATA)
              - pattern: jsonpickle.decode($DATA, ...)
              - pattern: joblib.load($DATA, ...)
              - pattern: pandas.read_pickle($DATA, ...)
              - pattern: yaml.unsafe_load($DATA)
              - pattern: yaml.load($DATA, Loader=yaml.Loader)
              - pattern: yaml.load($DATA, yaml.Loader)
          - focus-metavariable: $DATA

  - id: xpath-injection
    message: Data from a request becomes part of an XPath query.
    metadata:
      title: XPath injection
      cwe: CWE-643
      owasp: A03:2021 Injection
      fix: Keep the query constant, and pass the values as its variables.
    severity: ERROR
    languages: [python]
    mode: taint
    options: *options
    pattern-sources: *request
    pattern-sanitizers: [*converted]
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: $TREE.xpath($QUERY, ...)
              - pattern: lxml.etree.XPath($QUERY, ...)
          - focus-metavariable: $QUERY

  - id: ldap-injection
    message: Data from a request becomes part of an LDAP filter.
    metadata:
      title: LDAP injection
      cwe: CWE-90
      owasp: A03:2021 Injection
      fix: Pass each value through escape_filter_chars.
    severity: ERROR
    languages: [python]
    mode: taint
    options: *options
    pattern-sources: *request
    pattern-sanitizers:
      - *converted
      - pattern: escape_filter_chars(...)
      - pattern: $MODULE.escape_filter_chars(...)
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: $CONNECTION.search_s($BASE, $SCOPE, $FILTER, ...)
              - pattern: $CONNECTION.search(..., search_filter=$FILTER, ...)
              - pattern: $CONNECTION.search($BASE, $FILTER, ..., attributes=$NAMES, ...)
          - focus-metavariable: $FILTER
