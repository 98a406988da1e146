"""Draw docs/reference/race.svg from the --json output of race.py.

python bench/draw_race.py race.json
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

CHART = Path(__file__).parents[1] / "docs" / "reference" / "race.svg"
NAMES = {
    "tensorflow": "TensorFlow",
    "xla": "XLA",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "litert": "LiteRT",
}
LEFT, UNIT, ROW, LONGEST = 130, 110, 26, 3.5


def best_peer(results: dict[str, dict[str, Any]]) -> tuple[float, str]:
    times = {engine: figures["call_ms"] for engine, figures in results.items() if isinstance(figures["call_ms"], float)}
    ours = times.pop("tensorkiln")
    engine = min(times, key=times.__getitem__)
    return times[engine] / ours, NAMES[engine]


def chart(table: dict[str, Any]) -> str:
    rows = sorted(((*best_peer(results), model) for model, results in table.items()), reverse=True)
    height = 70 + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{height}"',
        'font-family="sans-serif" font-size="13">',
        f'<rect width="700" height="{height}" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">Speed of tensorkiln, as a multiple of the fastest other engine</text>',
    ]
    for at, (ratio, engine, model) in enumerate(rows):
        top, width = 42 + ROW * at, round(UNIT * min(ratio, LONGEST))
        cut = "&#187; " * (ratio > LONGEST)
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


if __name__ == "__main__":
    CHART.write_text(chart(json.loads(Path(sys.argv[1]).read_text())))
