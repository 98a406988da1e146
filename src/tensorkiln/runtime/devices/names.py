"""TensorFlow's device names: `/job:localhost/replica:0/task:0/device:CPU:0`, of which any part may be left out."""

from typing import NamedTuple


class DeviceName(NamedTuple):
    """A part that is left out, or given as `*`, is None."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    type: str | None = None
    number: int | None = None

    @property
    def is_local(self) -> bool:
        return self.job in (None, "localhost") and not self.replica and not self.task


def parse_name(text: str) -> DeviceName | None:
    """None if the name is malformed. `device:` may be left out, and a type may be in any case."""
    parts: dict[str, str] = {}
    for part in filter(None, text.strip().split("/")):
        key, *values = part.split(":")
        if key in ("job", "replica", "task"):
            found = {key: values[0]} if len(values) == 1 else {}
        else:
            values = values if key == "device" else [key, *values]
            found = dict(zip(("type", "number"), values, strict=False)) if len(values) <= 2 else {}
        if not found or found.keys() & parts.keys():
            return None
        parts |= found
    given = {key: value for key, value in parts.items() if value != "*"}
    words = {key: value for key, value in given.items() if key in ("job", "type") and value.isidentifier()}
    numbers = {key: int(x) for key, x in given.items() if key not in ("job", "type") and x.isdecimal() and len(x) < 10}
    if len(words) + len(numbers) < len(given) or not all(value.isascii() for value in given.values()):
        return None
    type = words["type"].upper() if "type" in words else None
    return DeviceName(words.get("job"), numbers.get("replica"), numbers.get("task"), type, numbers.get("number"))
