"""Makes distinct ASCII identifiers of users' names, for open sizes and for the members of a C++ class."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Sequence

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def distinct_identifiers(
    texts: Sequence[str], derived: Callable[[str], Iterable[str]] = lambda name: [name], taken: Iterable[str] = ()
) -> list[str]:
    """For each text, a name that can end an identifier.

    Several identifiers may be `derived` from one name, and none of those may be `taken` or occur twice. A text that is
    an identifier already has the first claim to itself.
    """
    used, chosen = set(taken), [""] * len(texts)
    for at in sorted(range(len(texts)), key=lambda at: not _IDENTIFIER.fullmatch(texts[at])):
        stem = re.sub(r"\W", "_", texts[at].removesuffix(":0"), flags=re.ASCII) or "unnamed"
        candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        chosen[at] = next(name for name in candidates if used.isdisjoint(derived(name)))
        used.update(derived(chosen[at]))
    return chosen
