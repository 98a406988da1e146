"""Users' text as C and C++: identifiers that are safe and distinct, strings, and comments."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tensorkiln import errors

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
    concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete
    do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires return short signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_TAKEN = re.compile(r"std|linux|unix|errno|NULL|EOF|std(in|out|err)|(size|u?int\d+)_t|_[A-Z_]\w*")


class ClassName(NamedTuple):
    namespaces: tuple[str, ...]
    name: str

    @classmethod
    def parse(cls, text: str) -> ClassName:
        parts = text.removeprefix("::").split("::")
        for part in parts:
            if problem := _problem_with(part):
                raise errors.InvalidArgumentError(f"the class name '{text}' {problem}; give one such as ns::Name")
        return cls(tuple(parts[:-1]), parts[-1])

    @property
    def c_prefix(self) -> str:
        """What the C functions start with. Underscores are doubled, so that `a::b_c` and `a_b::c` stay apart."""
        return "_".join(part.replace("_", "__") for part in (*self.namespaces, self.name))

    def __str__(self) -> str:
        return "::".join((*self.namespaces, self.name))


def _problem_with(part: str) -> str | None:
    if not part:
        return "has an empty part"
    if bad := re.search(r"\W|^\d", part, re.ASCII):
        return f"has {bad[0]!r} where an identifier cannot"
    if part in _KEYWORDS.split():
        return f"has the C++ keyword '{part}'"
    return f"has '{part}', which the compiler or its library reserves" if _TAKEN.fullmatch(part) else None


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


def c_string(text: str) -> str:
    """A literal in plain ASCII, which is safe inside a comment too: it has no trigraph and no asterisk."""
    escaped = re.sub(rb'[^ -~]|["\\?*]', lambda match: b"\\%03o" % match[0][0], text.encode(errors="surrogateescape"))
    return f'"{escaped.decode()}"'
