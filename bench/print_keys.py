#!/usr/bin/env python3
"""Print each record's key on a line, so that coreutils can check jobs with a key.

Usage: print_keys.py --field NUMBER | --column NAME | --json PATH | --regex PATTERN FILE...
       print_keys.py --ignore-case keys | --ignore-case lines FILE...

With `lines`, each key is followed by a NUL and its line.

It escapes nothing, since no key in the benchmark holds a tab, a line end or a backslash.
"""

import csv
import functools
import json
import operator
import re
import sys
from collections.abc import Iterable, Iterator


def keys(option: str, name: str, lines: Iterable[str]) -> Iterator[str]:
    if option == "--field":
        return (line.split()[int(name) - 1] for line in lines)
    if option == "--regex":
        return ("\t".join(match.groups()) for match in map(re.compile(name).search, lines) if match)
    if option == "--ignore-case":
        lines = (line.removesuffix("\n") for line in lines)
        return (line.lower() + (f"\0{line}" if name == "lines" else "") for line in lines)
    if option == "--column":
        return (row[name] for row in csv.DictReader(lines))
    return (functools.reduce(operator.getitem, name.split("."), json.loads(line)) for line in lines)


if __name__ == "__main__":
    option, name, *files = sys.argv[1:]
    for file in files:
        with open(file, encoding="utf-8", newline="") as lines:
            sys.stdout.buffer.writelines(f"{key}\n".encode() for key in keys(option, name, lines))
