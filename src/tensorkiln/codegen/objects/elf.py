"""Reads the relocatable, 64-bit, little-endian ELF objects that LLVM writes for us."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

FILE_HEADER, SECTION_HEADER = struct.Struct("<16sHHIQQQIHHHHHH"), struct.Struct("<IIQQQQIIQQ")
SYMBOL, RELOCATION = struct.Struct("<IBBHQQ"), struct.Struct("<QIIq")
PROGBITS, SYMTAB, STRTAB, RELA, NOBITS = 1, 2, 3, 4, 8
ALLOC = 0x2


class SectionHeader(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class SymbolEntry(NamedTuple):
    """`section` is 0 for a symbol that is defined elsewhere."""

    name: bytes
    info: int
    section: int
    value: int
    size: int


class Elf:
    def __init__(self, code: bytes) -> None:
        self._code = code
        *_, table, _, _, _, _, _, count, self._names = FILE_HEADER.unpack_from(code)
        self.sections = [
            SectionHeader(*SECTION_HEADER.unpack_from(code, table + at * SECTION_HEADER.size)) for at in range(count)
        ]

    def content(self, section: SectionHeader) -> bytes:
        if section.kind == NOBITS:
            return bytes(section.size)
        return self._code[section.offset : section.offset + section.size]

    def name(self, section: SectionHeader) -> bytes:
        return self._string(self._names, section.name)

    def symbols(self) -> list[SymbolEntry]:
        (table,) = (section for section in self.sections if section.kind == SYMTAB)
        return [
            SymbolEntry(self._string(table.link, name), info, section, value, size)
            for name, info, _, section, value, size in SYMBOL.iter_unpack(self.content(table))
        ]

    def relocations(self) -> Iterator[tuple[int, Iterator[tuple[int, int, int, int]]]]:
        """For each section that has any, its number and their (offset, kind, symbol, addend)."""
        for section in self.sections:
            if section.kind == RELA:
                yield section.info, RELOCATION.iter_unpack(self.content(section))

    def _string(self, table: int, offset: int) -> bytes:
        start = self.sections[table].offset + offset
        return self._code[start : self._code.index(0, start)]
