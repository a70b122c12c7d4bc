"""An example tool. The rates are fixed example data, not market rates."""

from decimal import ROUND_HALF_UP, Decimal

RATES = {"USD": Decimal(1), "EUR": Decimal("0.9"), "GBP": Decimal("0.8")}


def convert(amount: float, from_: str, to: str) -> float:
    """Convert an amount between USD, EUR and GBP at fixed example rates, rounded to cents."""
    if amount <= 0:
        raise ValueError("amount must be greater than 0")
    for currency in (from_, to):
        if currency not in RATES:
            raise ValueError(f"unknown currency {currency!r}; use one of {', '.join(RATES)}")
    exact = Decimal(str(amount)) / RATES[from_] * RATES[to]
    rounded = exact.quantize(Decimal("0.01"), ROUND_HALF_UP)
    return int(rounded) if rounded == int(rounded) else float(rounded)
