from shop.shipping import fee


def test_small_orders_pay():
    assert fee(10) == 5


def test_large_orders_ship_free():
    assert fee(80) == 0
