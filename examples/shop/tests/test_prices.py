import time

import pytest
from shop.prices import total


@pytest.mark.parametrize(("basket", "expected"), [({}, 0), ({"tea": 2}, 8), ({"cake": 1}, 6)])
def test_total(basket, expected):
    time.sleep(0.5)  # stands for a slow database
    assert total(basket) == expected
