"""The side effects that we leave out on purpose, and the words in which the user is told."""

from __future__ import annotations

SUMMARY_WRITES = (
    "ImportEvent",
    *(f"Write{kind}Summary" for kind in ("", "Scalar", "Histogram", "Image", "Audio", "Graph", "RawProto")),
)
ASSERTIONS = ("Assert", "CheckNumerics", "CheckNumericsV2")

NO_EVENT_FILE = "no event file is written for TensorBoard, since a graph may not write files"
NO_ASSERTION_IN_TFLITE = "a TFLite export leaves the check out, so input that fails it gives a result there"

OMISSIONS = dict.fromkeys(SUMMARY_WRITES, NO_EVENT_FILE) | dict.fromkeys(ASSERTIONS, NO_ASSERTION_IN_TFLITE)
