"""JSON with exact numbers, for everything that is printed, served or kept as evidence."""

from decimal import Decimal
from typing import Any, Self

import msgspec

from projections.model.attributes import Attributes, write_attributes
from projections.model.numbers import EXACT
from projections.model.resource_json import write_resources
from projections.model.resources import Resources


class Json:
    """A JSON document inside an event, held as text so that its numbers stay exact."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    @classmethod
    def of(cls, value: object) -> Self:
        return cls(encode(value).decode())

    def read(self) -> Any:
        return decode(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Json) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"Json({self.text!r})"


def _to_shape(value: object) -> object:
    if isinstance(value, Resources):
        return write_resources(value)
    if isinstance(value, Attributes):
        return write_attributes(value)
    if isinstance(value, Json):
        return msgspec.Raw(value.text.encode())
    raise NotImplementedError(f"{type(value).__name__} has no JSON form")


def _canonical(number: Decimal) -> str:
    return str(number.normalize(EXACT))


encode = msgspec.json.Encoder(enc_hook=_to_shape, decimal_format="number").encode
encode_sorted = msgspec.json.Encoder(enc_hook=_to_shape, decimal_format="number", order="sorted").encode
# For telling whether two documents mean the same, in which 1 and 1.0 do.
encode_canonically = msgspec.json.Encoder(enc_hook=_to_shape, decimal_format=_canonical, order="sorted").encode
decode = msgspec.json.Decoder(float_hook=Decimal).decode
