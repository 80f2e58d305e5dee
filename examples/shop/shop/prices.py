PRICES = {"tea": 4, "cake": 6}


def total(basket: dict[str, int]) -> int:
    return sum(PRICES[name] * count for name, count in basket.items())
