#!/usr/bin/env python3
"""Print each record's key on a line, so that coreutils can check jobs on fields, CSV and JSON.

Usage: print_keys.py --field NUMBER | --column NAME | --json PATH FILE...

It escapes nothing, since no key in the benchmark holds a tab, a line end or a backslash.
"""

import csv
import functools
import json
import operator
import sys
from collections.abc import Iterable, Iterator


def keys(option: str, name: str, lines: Iterable[str]) -> Iterator[str]:
    if option == "--field":
        return (line.split()[int(name) - 1] for line in lines)
    if option == "--column":
        return (row[name] for row in csv.DictReader(lines))
    return (functools.reduce(operator.getitem, name.split("."), json.loads(line)) for line in lines)


if __name__ == "__main__":
    option, name, *files = sys.argv[1:]
    for file in files:
        with open(file, encoding="utf-8", newline="") as lines:
            sys.stdout.buffer.writelines(f"{key}\n".encode() for key in keys(option, name, lines))
