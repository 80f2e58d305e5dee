"""Tells the formats apart by their content."""

import json
from math import inf
from pathlib import Path
from xml.etree.ElementTree import ParseError

from pytest_aqe import documents
from pytest_aqe.errors import BadInput
from pytest_aqe.gate.imported import lcov, sarif, xml
from pytest_aqe.gate.imported.results import Imported

MAX_BYTES = 200_000_000


def read(file: Path, into: Imported) -> None:
    """Raises BadInput, whose message does not name the file."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise BadInput(f"it is larger than {MAX_BYTES // 1_000_000} MB")
        with file.open("rb") as opened:
            start = opened.read(4096)
        encoding = json.detect_encoding(start)
        first = start.decode(encoding, "ignore").lstrip()[:1]
        if first == "<":
            xml.read(file, into)
        elif first == "{":
            documents.check_shape(log := json.loads(file.read_bytes()), inf)
            sarif.read(log, file, into)
        elif first:
            with file.open(encoding=encoding, errors="replace") as rows:
                lcov.read(rows, file, into)
        else:
            raise BadInput("it is empty")
    except OSError as error:
        raise BadInput(f"it cannot be read ({error.strerror})") from error
    except (ParseError, ValueError, OverflowError, RecursionError) as error:
        raise BadInput(f"it is damaged or cut short ({error})") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise BadInput(
            f"it does not follow its format ({type(error).__name__}: {error})"
        ) from error
