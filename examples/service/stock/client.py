import json
from pathlib import Path
from urllib.request import urlopen


class Unavailable(Exception):
    pass


def count(url, name):
    try:
        with urlopen(f"{url}/items/{name}", timeout=5) as response:
            return json.load(response)["count"]
    except OSError as error:
        raise Unavailable(name) from error


def save(path, counts):
    Path(path).write_text(json.dumps(counts))
