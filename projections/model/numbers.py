"""Scalars as whole thousandths, and their exact decimal spelling. No quantity is ever a float."""

import math
import re
from collections.abc import Callable
from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal, InvalidOperation

from projections.model.errors import Malformed, quoted

SCALE = 1000
# Mesos keeps thousandths in a signed 64-bit integer. Requests stay below that; sums and observations need not.
MAX_SCALAR = 2**63 - 1
MAX_DIGITS = 40

Number = int | Decimal
Rounding = Callable[[Decimal], int]

EXACT = Context(prec=MAX_PREC)
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def parse_decimal(text: str) -> Decimal | None:
    """The number that `text` spells in plain decimal or exponent form, if it does."""
    try:
        return Decimal(text) if _DECIMAL.fullmatch(text) else None
    except InvalidOperation:
        return None


def round_decimal(number: Decimal) -> int:
    """The nearest count of thousandths; halves go up."""
    return int(number.scaleb(3, EXACT).to_integral_value(ROUND_HALF_UP))


def round_as_mesos(number: Decimal) -> int:
    """What Mesos makes of the same digits: it rounds a double, so an exact half can go either way."""
    scaled = float(number) * SCALE
    return math.floor(scaled) + (scaled % 1 >= 0.5)


def to_scalar(number: Decimal, rounding: Rounding = round_decimal) -> int:
    """A resource's amount in thousandths: zero, or at least 0.001."""
    if not number.is_finite() or number < 0:
        raise Malformed(f"{quoted(str(number))} is not a quantity: it must be finite and not negative")
    if not number:
        return 0
    if number.adjusted() >= MAX_DIGITS:
        raise Malformed(f"{quoted(str(number))} is too large: the limit is {MAX_DIGITS} digits")
    amount = rounding(number) if number.adjusted() >= -4 else 0
    if not amount:
        raise Malformed(f"{quoted(str(number))} rounds to nothing: the smallest quantity is 0.001")
    return amount


def to_number(thousandths: int) -> Number:
    """The exact number for JSON and messages, with no trailing zeros."""
    whole, fraction = divmod(thousandths, SCALE)
    return EXACT.normalize(Decimal(thousandths).scaleb(-3, EXACT)) if fraction else whole
