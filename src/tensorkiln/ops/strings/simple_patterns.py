"""Compiling RE2 patterns, and replacing by simple ones with Python's engines, which stay in C between matches.

A pattern is simple if it cannot match nothing and cannot make a backtracking engine take more than linear time. Most
that clean up text are: a literal, a class or a run of one, or a choice of these. RE2 says what each class holds.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ops.strings.arrays import quoted

_CLASS = rb"\[\^?+\]?+(?:\\.|\[:\^?\w+:\]|[^\]\\])*+\]|\\[pP](?:\w|\{\^?\w+\})|\\[dswDSWfnrtv\W]"
_TOKEN = re.compile(rb"(%s|[^\\^$|?*+(){\[\x80-\xff])|(\\b|\^)|([()|+*])|." % _CLASS, re.DOTALL)
# Patterns are spelt here with `a` for what matches one character, and `b` for a boundary. Only a last `a` may repeat.
_BRANCH = r"b?a+(?:\+|a\*|b)?"
_CHOICE = rf"{_BRANCH}(?:\|{_BRANCH})*"
_SIMPLE = re.compile(rf"{_CHOICE}|\({_CHOICE}\)|b\(a+(?:\|a+)*\)b|(?:a|\(a+\))+")
_ASCII = [bytes([code]) for code in range(128)]


@functools.lru_cache(maxsize=256)
def compile_pattern(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as problem:
        raise InvalidArgumentError(f"the pattern {quoted(pattern)} is invalid: {quoted(problem.args[0])}") from None


class Replacer(NamedTuple):
    """A function that makes the replacements in one string. Unless it `takes_any_text`, it is right only for ASCII."""

    replace: Callable[[bytes], bytes]
    takes_any_text: bool


def simple_replacer(pattern: bytes, rewrite: Sequence[bytes | int], everywhere: bool) -> Replacer | None:
    """A replacer for the pattern, if that is simple. `rewrite` has literal text and the numbers of groups."""
    tokens = _TOKEN.findall(pattern)
    spelling = "".join("a" if atom else "b" if boundary else sign.decode() or "?" for atom, boundary, sign in tokens)
    if not _SIMPLE.fullmatch(spelling):
        return None
    atoms = {atom: compile_pattern(atom) for atom, _, _ in tokens if atom}
    members = {atom: b"".join(filter(regex.fullmatch, _ASCII)) for atom, regex in atoms.items()}
    if not all(members.values()):
        return None
    takes_any_text = all(regex.possiblematchrange(4)[1].isascii() for regex in atoms.values())
    literals = [piece for piece in rewrite if isinstance(piece, bytes)]
    if everywhere and set(spelling) == {"a"} and len(literals) == len(rewrite):
        replace = _without_regex([members[atom] for atom, _, _ in tokens], b"".join(literals))
        if replace:
            return Replacer(replace, takes_any_text)
    parts = [b"[%s]" % re.escape(members[atom]) if atom else boundary or sign for atom, boundary, sign in tokens]
    template = [piece.replace(b"\\", b"\\\\") if isinstance(piece, bytes) else b"\\g<%d>" % piece for piece in rewrite]
    substitute = re.compile(b"".join(parts)).sub
    return Replacer(functools.partial(substitute, b"".join(template), count=0 if everywhere else 1), takes_any_text)


def _without_regex(classes: list[bytes], new: bytes) -> Callable[[bytes], bytes] | None:
    """A replacer made of `bytes` methods, if the pattern is a literal, or one class that becomes at most a byte."""
    old = b"".join(classes)
    if len(old) == len(classes):
        return lambda text: text.replace(old, new)
    if len(classes) > 1 or len(new) > 1:
        return None
    table, deleted = (bytes.maketrans(old, new * len(old)), b"") if new else (None, old)
    return lambda text: text.translate(table, deleted)
