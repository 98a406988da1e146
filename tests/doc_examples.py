"""Run the examples of a Markdown page, in order, in the working folder: python tests/doc_examples.py PAGE

- Python blocks share their variables, and start with `np` and `tk`. A comment after a `print` is what it must print.
- In shell blocks, `tensorkiln` runs in this process, and `make` and `pip`, which install packages, are left out.
- A block with `title="NAME"` is written to that file.
"""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import tensorkiln as tk
from tensorkiln import cli

BLOCK = re.compile(r'^```(?P<language>\w+)(?: title="(?P<title>.+)")?\n(?P<code>(?s:.*?))^```$', re.MULTILINE)


def has_examples(page):
    return any(block["language"] in ("python", "sh") for block in BLOCK.finditer(page.read_text()))


def run_page(page, text):
    variables = {"np": np, "tk": tk, "__name__": "__main__"}
    with mock.patch.dict(os.environ):
        for block in BLOCK.finditer(text):
            if block["title"]:
                Path(block["title"]).write_text(block["code"])
            elif block["language"] == "python":
                # Blank lines before the code make a traceback show the page's own line numbers.
                padding = "\n" * text.count("\n", 0, block.start("code"))
                run_python(page, padding + block["code"], variables)
            elif block["language"] == "sh":
                for line in block["code"].replace("\\\n", "").splitlines():
                    run_command(line)


def run_python(page, code, variables):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, page, "exec"), variables)
    expected = re.findall(r"^ *print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert printed.getvalue().splitlines() == expected, f"it printed {printed.getvalue()!r}, and not {expected}"


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "tensorkiln":
        assert cli.main(arguments) == 0, line
    elif program == "export":
        name = arguments[0].partition("=")[0]
        os.environ[name] = subprocess.check_output(f"{line}\nprintenv {name}", shell=True, text=True).strip()
    elif program not in ("make", "pip"):
        subprocess.run(line, shell=True, check=True)


if __name__ == "__main__":
    run_page(sys.argv[1], Path(sys.argv[1]).read_text())
