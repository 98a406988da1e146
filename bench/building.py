"""The command line that zoo.py and pretrained.py share."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

Builder = TypeVar("Builder")


def build_from_command_line(
    description: str, export: Callable[[Builder, Path], None], builders: Mapping[str, Builder], usual: Sequence[str]
) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=usual, help=", ".join(builders))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in builders]:
        parser.error(f"there is no '{unknown[0]}'; choose from {', '.join(builders)}")
    for name in arguments.names:
        folder = arguments.folder / name
        # The peers' files were converted from an earlier build.
        for outdated in (*folder.glob("*.onnx*"), *folder.glob("*.tflite*")):
            outdated.unlink()
        export(builders[name], folder)
        print("built", folder, flush=True)
