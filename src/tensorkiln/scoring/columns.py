"""Finding a file's columns by the names that a user or a model has for them."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkiln import errors

_MOST_LISTED = 60


def folded(name: str) -> str:
    """The form in which names are compared: without letter case or outer spaces."""
    return name.strip().casefold()


class Columns:
    """The names of one file's columns. `remark` is a sentence for the message about a missing one."""

    def __init__(self, file: str, names: Sequence[str], remark: str = "") -> None:
        self._file, self._names, self._remark = file, names, remark
        self._alike: dict[str, list[str]] = {}
        for name in names:
            self._alike.setdefault(folded(name), []).append(name)

    def find(self, name: str) -> str | None:
        """The column with this name or, failing that, with this name in another letter case."""
        alike = self._alike.get(folded(name), [])
        found = [each for each in alike if each == name] or alike
        if len(found) > 1:
            raise errors.InvalidArgumentError(
                f"'{self._file}' has {len(found)} columns that '{name}' could mean; give them different names"
            )
        return found[0] if found else None

    def has(self, name: str) -> bool:
        """Whether a name, or each of several with commas between them, means some column."""
        return folded(name) in self._alike or all(folded(part) in self._alike for part in name.split(","))

    def require(self, names: Sequence[str], purpose: str) -> list[tuple[str, str]]:
        """Each name with its column. A name that is no column's may be several, with commas between them."""
        parts = [part for name in names for part in ([name] if self.find(name) is not None else name.split(","))]
        pairs = []
        for part in parts:
            if (column := self.find(part)) is None:
                raise self.missing(part, purpose)
            pairs.append((part.strip(), column))
        return pairs

    def missing(self, name: str, purpose: str, advice: str = "") -> errors.Error:
        listed = ", ".join(f"'{each:.60}'" for each in self._names[:_MOST_LISTED])
        if len(self._names) > _MOST_LISTED:
            listed += f" and {len(self._names) - _MOST_LISTED} more"
        problem = f"'{self._file}' has no column '{name}' {purpose}; it has {listed or 'none'}"
        return errors.InvalidArgumentError(". ".join(filter(None, [problem, advice, self._remark])))
