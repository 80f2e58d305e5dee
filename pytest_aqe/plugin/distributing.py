"""Makes the order of the tests hold on xdist's workers."""

from typing import Any

import pytest


class Distributing:
    def __init__(self, config: pytest.Config, ahead: int) -> None:
        """The first `ahead` tests are handed out in pairs, so that all workers start on them."""
        self._ahead = ahead
        config.option.loadscopereorder = False  # it would put the largest groups first

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        if config.option.dist != "load" or config.option.maxschedchunk is not None:
            return None
        from xdist.scheduler import LoadScheduling

        ahead = self._ahead

        class InOrder(LoadScheduling):  # type: ignore[misc]
            @property
            def maxschedchunk(self) -> int:
                total = len(self.collection or ())
                return 2 if total - len(self.pending) < ahead else total

            @maxschedchunk.setter
            def maxschedchunk(self, _value: object) -> None:
                pass

        return InOrder(config, log)
