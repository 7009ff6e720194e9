"""Reading a protocol buffer by field numbers, where its generated classes would bring a heavy dependency."""

from collections import defaultdict
from typing import Any

from google.protobuf import empty_pb2, message, unknown_fields


def fields_of(data: bytes) -> dict[int, list[Any]]:
    """Each number's values, as integers or bytes. A number that is absent has none."""
    fields = defaultdict(list)
    try:
        for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data)):
            fields[field.field_number].append(field.data)
    except (message.DecodeError, TypeError):
        raise ValueError("not a protocol buffer") from None
    return fields
