"""Users' text as C and C++: a class name that is checked, and string literals."""

from __future__ import annotations

import re
from typing import NamedTuple

from tensorkiln import errors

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


def c_string(text: str) -> str:
    """A literal in plain ASCII, which is safe inside a comment too: it has no trigraph and no asterisk."""
    escaped = re.sub(rb'[^ -~]|["\\?*]', lambda match: b"\\%03o" % match[0][0], text.encode(errors="surrogateescape"))
    return f'"{escaped.decode()}"'
