"""Compile the .proto files in tensorkiln.protos to the descriptor set that the package ships."""

import tempfile
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

PROTOS = Path(__file__).parents[1] / "src" / "tensorkiln" / "protos"
DESCRIPTORS = PROTOS / "descriptors.binpb"


def compile_protos() -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "descriptors"
        options = [f"-I{PROTOS}", f"-I{files('grpc_tools') / '_proto'}", "--include_imports", f"-o{output}"]
        if protoc.main(["protoc", *options, *sorted(path.name for path in PROTOS.glob("*.proto"))]):
            raise SystemExit("protoc failed")
        return output.read_bytes()


if __name__ == "__main__":
    DESCRIPTORS.write_bytes(compile_protos())
