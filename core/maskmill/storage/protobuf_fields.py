"""Reading a protocol buffer by field numbers, where its generated classes would bring a heavy dependency."""

from collections import defaultdict
from typing import Any, TypeVar

from google.protobuf import empty_pb2, message, unknown_fields

_Value = TypeVar("_Value", int, bytes)


class Fields:
    """One message. Bytes that are not one, and a field of another type than is asked for, raise ValueError."""

    def __init__(self, data: bytes) -> None:
        self._values: dict[int, list[Any]] = defaultdict(list)
        try:
            for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data)):
                self._values[field.field_number].append(field.data)
        except message.DecodeError:
            raise ValueError("not a protocol buffer") from None

    def __contains__(self, number: int) -> bool:
        return bool(self._values[number])

    def values(self, number: int, kind: type[_Value]) -> list[_Value]:
        """Return a repeated field. A float comes as the integer with its bits."""
        for value in self._values[number]:
            if not isinstance(value, kind):
                raise ValueError(f"field {number} has the wrong type")
        return self._values[number]

    def integer(self, number: int, default: int = 0) -> int:
        """Return a field's number. Of a field that is given more than once the last counts, as in any reader."""
        return [default, *self.values(number, int)][-1]

    def content(self, number: int) -> bytes:
        """Return a field's bytes, which are empty if it is absent."""
        return [b"", *self.values(number, bytes)][-1]

    def message(self, number: int) -> "Fields":
        """Return an inner message, which is empty if it is absent."""
        return Fields(b"".join(self.values(number, bytes)))

    def messages(self, number: int) -> list["Fields"]:
        return list(map(Fields, self.values(number, bytes)))
