"""A pytest plugin that writes plain Ochiai's score of each line, for comparing with our ranking."""

import json
import os
from pathlib import Path

from pytest_aqe.diagnosis import causes

find = causes.find


def scored(tests, spectrum, known, earlier):
    scores = spectrum.ochiai(list(known)) if spectrum else {}
    rows = [(*place, spectrum.function_at(place), each) for place, each in scores.items()]
    Path(os.environ["PYTEST_AQE_OCHIAI"]).write_text(json.dumps(rows))
    return find(tests, spectrum, known, earlier)


causes.find = scored
