"""Locust, but refusing whatever would lift the bounds on users and time."""

from typing import Any

import locust
from locust.main import main


def _refuse(environment: Any, **_: Any) -> None:
    options = environment.parsed_options
    if environment.shape_class or options.master or options.worker or options.processes:
        raise SystemExit("a LoadTestShape or a distributed run is not bound by --users and --time")


if __name__ == "__main__":
    locust.events.init.add_listener(_refuse)  # type: ignore[no-untyped-call]
    main()  # type: ignore[no-untyped-call]
