#!/usr/bin/env bash
# Installs this checkout, with the extras given as "[a,b]", into the environment of $PYTHON.
set -euo pipefail
own=$(cd "$(dirname "$0")/../.." && pwd)${1:-}
# An environment that uv has made has no pip.
if "$PYTHON" -P -c 'import pip' 2>/dev/null; then
  "$PYTHON" -P -m pip install --quiet "$own"
else
  uv pip install --quiet --compile-bytecode --python "$PYTHON" "$own"
fi
