"""Draw the race's result as a bar chart, in SVG."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from xml.sax.saxutils import escape

LEFT, UNIT, ROW = 130, 110, 26  # in pixels: the margin for names, a ratio of 1, and the height of a row
LONGEST = 3.5  # a bar for a greater ratio is cut


class Lead(NamedTuple):
    """How many times as fast as its best peer tensorkiln runs a model."""

    ratio: float
    peer: str
    model: str


def bar_chart(leads: Sequence[Lead]) -> str:
    rows = sorted(leads, reverse=True)
    height = 70 + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{height}"',
        'font-family="sans-serif" font-size="13">',
        f'<rect width="700" height="{height}" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">Speed of tensorkiln, as a multiple of the fastest other engine</text>',
    ]
    for at, (ratio, engine, model) in enumerate(rows):
        top, width = 42 + ROW * at, round(UNIT * min(ratio, LONGEST))
        cut = "&#187; " if ratio > LONGEST else ""
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{escape(model)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{width}" height="19" fill="#c8551b"/>',
            f'<text x="{LEFT + width + 6}" y="{top + 14}">{cut}{ratio:.2f} &#215; {engine}</text>',
        ]
    line = LEFT + UNIT
    parts += [
        f'<line x1="{line}" x2="{line}" y1="38" y2="{height - 26}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{line}" y="{height - 10}" text-anchor="middle">as fast</text>',
    ]
    return "\n".join([*parts, "</svg>"]) + "\n"
