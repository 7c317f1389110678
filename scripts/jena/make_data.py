"""Write the inputs of check-jena for one release into a folder."""

import itertools
import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path

XSD = "http://www.w3.org/2001/XMLSchema#"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
# Enough for three levels in the trees of triples, of quads and of terms.
TRIPLES, QUADS, BLANK_NODES = 125_000, 65_000, 500

INTEGER_TYPES = [
    "integer",
    *(f"{sign}Integer" for sign in ("positive", "negative", "nonNegative", "nonPositive")),
    *("long", "int", "short", "byte"),
    *("unsignedLong", "unsignedInt", "unsignedShort", "unsignedByte"),
]
SPECIALS = ["", ".", "INF", "-INF", "+INF", "inf", "NaN", "1d", "5 5", " 5 ", "\\t7\\n", "-0", "+0"]
YEARS = ["0000", "-0000", "1900", "2020", "7999", "8000", "-0001", "12020", "02020", "999"]
HUGE_YEARS = ["1000002020", "-1000000000", "2000000001", "3000002020"]
DAYS = ["01-02", "02-29", "02-30", "12-31", "13-01", "1-2"]
TIMES = ["03:04:05", "23:59:59.999", "24:00:00", "24:00:01", "23:59:60", "03:04:05.1234"]
TIMES += ["03:04:05.500", "03:04:05.1230000", "03:04:05.0", "03:04:05."]
ZONES = ["", "Z", "Z ", "+00:00", "-00:00", "+05:45", "-05:00", "+05:07", "-14:00", "+14:15"]
ZONES += ["-00:15", "-00:30", "+01:00 "]
TAGS = ["en", "EN", "en-us", "EN-us", "zh-hant-tw", "de-CH-1996", "en-a-BB-x-Cccc", "x-PRIV-ab"]
TAGS += ["sr-LATN", "es-419", "i-Klingon", "en-GB-OED", "toolongforatag-ab", "a-bb"]
TAGS += ["zh-classical", "en-US-GB", "i-AB", "i-Abcd", "x-AB", "abcd-EFGH", "EN-a"]
TAGS += ["en-US-latn", "en-US-latn-GB", "zh-yue-hant-hans", "x-a1", "x-ab-toolongforatag"]
TEXTS = ["", "a|b", "é😀", r"\"\\\n\r\t\f\b'", r"\u0000\u007F\uFFFD\U0001F600", "x" * 20_000]
# Jena only warns about these.
ODD_IRIS = ["<http://example.org/a%zz>", "<http://example.org/a#b#c>", "<http://example.org/[a]>"]
ODD_IRIS += [r"<http://example.org/a\u0020b>", "<relative>", "<http://example.org/a/../b>"]
ODD_IRIS += [r"<http://example.org/{a|b}\u0013\u0014\u007F>", '"x"^^<http://example.org/a|b>']
SEGMENTS = ["a", ".", "..", ""]
STARTS = ["http://example.org/", "file:/", "file:", "urn:xx:y/", "", "/", "//host/"]

PREFIXED = """\
@prefix ex: <urn:old:> .
@prefix ex: <http://example.org/> .
PREFIX : <urn:x:>
BASE <http://example.org/base/>
ex:s a :Thing ; :says "Hi"@en-gb, '''two
lines''', 1, 1.50, 1e3, true, <relative>, [ :name "anonymous" ] .
ex:g { _:b0 :name "not the other file's" ; :sees ex:s }
<urn:x-arq:DefaultGraph> { ex:s :in :default }
"""


def plain(rng: random.Random) -> Iterator[str]:
    yield from (f'_:b{number} <urn:x:name> "b{number}" .' for number in range(BLANK_NODES))
    for number in range(TRIPLES + QUADS):
        objects = [
            f"<urn:s:{rng.randrange(20_000)}>",
            f"_:b{rng.randrange(BLANK_NODES)}",
            f'"{rng.randrange(-500, 500)}"^^<{XSD}integer>',
            f'"text {number}"',
            f'"text {number}"@en',
        ]
        graph = f"<urn:g:{rng.randrange(30)}> " if number >= TRIPLES else ""
        (term,) = rng.choices(objects, [2, 1, 2, 3, 3])
        line = f"<urn:s:{number // 4 % 20_000}> <urn:p:{rng.randrange(60)}> {term} {graph}."
        yield from [line] * (2 if number % 100 == 0 else 1)


def numerals(rng: random.Random) -> Iterator[str]:
    def digits(most: int) -> str:
        return "".join(rng.choices("0001234567899", k=rng.randint(0, most)))

    yield from SPECIALS
    for bits, step in itertools.product([7, 8, 15, 16, 31, 32, 47, 55, 63, 64], [-1, 0, 1]):
        yield from (f"{2**bits + step}", f"-{2**bits + step}")
    yield from ("1e77", "1.2e77", "3.5e-77", "3.4e-77", "4.9e-324", "1e999", "1e300", "16777217")
    yield from ("0" * 19 + "1", "1.0", "1.00", "100", "0." + "0" * 126 + "1", "1." + "0" * 130)
    for _ in range(250):
        fraction = rng.choice(["", "", f".{digits(4)}", f".{digits(16)}"])
        exponent = rng.choice(["", "", "", f"{rng.choice(['e', 'E-', 'e+'])}{digits(3)}"])
        yield rng.choice(["", "", "-", "+"]) + digits(rng.choice([3, 20])) + fraction + exponent


def typed_literals(rng: random.Random) -> Iterator[tuple[str, str]]:
    for kind in [*INTEGER_TYPES, "decimal", "double", "float"]:
        yield from ((numeral, kind) for numeral in numerals(rng))
    yield from ((text, "boolean") for text in ["true", "false", "0", "1", " true ", "TRUE", "2"])
    yield from [("text", "string"), ("2020", "gYear"), ("03:04:05", "time"), ("P1D", "duration")]
    for year, zone in itertools.product(YEARS + HUGE_YEARS, ZONES):
        for day, time in [
            (DAYS[0], TIMES[0]),
            *zip(rng.sample(DAYS, 4), rng.sample(TIMES, 4), strict=True),
        ]:
            yield f"{year}-{day}{zone}", "date"
            yield f"{year}-{day}T{time}{zone}", "dateTime"
            yield f"{year}-{day}T{time}{zone}", "dateTimeStamp"


def terms(rng: random.Random, has_rdf_12: bool) -> Iterator[str]:
    yield from (f'"{text}"^^<{XSD}{kind}>' for text, kind in typed_literals(rng))
    strings = [f'"{text}"' for text in TEXTS] + [f'"{tag}"@{tag}' for tag in TAGS]
    strings += ['"left"@EN-gb--ltr', '"right"@ar--rtl'] if has_rdf_12 else []
    strings += ['"x"^^<urn:x:type>', "<http://example.org/é>", "_:in-X_0", *ODD_IRIS]
    yield from strings
    yield from (f'"untagged"^^<{RDF}{kind}>' for kind in ["langString", "dirLangString"])
    shorthands = [("01", "integer"), ("1.50", "decimal"), ("1e0", "double"), ("true", "boolean")]
    longhands = [("1.", "decimal"), ("1", "double"), ("1", "boolean"), ("5", "int")]
    for term in strings + [f'"{text}"^^<{XSD}{kind}>' for text, kind in shorthands + longhands]:
        yield f"<<( <urn:x:s> <urn:x:p> {term} )>>"
        yield f"<<( _:in-X_0 <urn:x:p> <<( <urn:x:s> <urn:x:p> {term} )>> )>>"


def iris() -> Iterator[str]:
    """Turtle whose IRIs Jena changes as it resolves them."""
    paths = ["/".join(path) for n in (1, 2, 3) for path in itertools.product(SEGMENTS, repeat=n)]
    # Before 6.0 Jena leaves a dot segment in the IRI that it makes of the likes of <.././a>.
    plain = [path for path in paths if not re.fullmatch(r"/.*|\.\.?(/\.\.?)*|\.\./\./.*", path)]
    objects = [f"<{start}{path}>" for start in STARTS for path in plain]
    objects += ["<.>", "<..>", "<../..>", "</a/..>"]
    objects += [f"<http://example.org/b/{path}?c/../d#e/./>" for path in paths]
    objects += ["<a%zz>", "<http://example.org/a/../%zz>", "<local:a/../b>", "<http:a>"]
    objects += ["dotted:a", r"dotted:a\/..\/b", r"dotted:5\%", '"x"^^<../type>']
    yield "@prefix dotted: <http://example.org/a/./b/..>"
    for number, base in enumerate(["", "BASE <http://example.org/a/b/../c/d/e>"]):
        yield base
        for at, term in enumerate(objects):
            yield f"<urn:iri:{number}:{at}> <urn:x:iri> {term} ."


def main(release: str, folder: Path) -> None:
    rng = random.Random(1)
    has_rdf_12 = [int(part) for part in release.split(".")] >= [5, 4]
    numbered = enumerate(dict.fromkeys(terms(rng, has_rdf_12)))
    lines = [f"<urn:term:{number}> <urn:x:term> {term} .\n" for number, term in numbered]
    text = "".join(['_:in-X_0 <urn:x:name> "within" .\n', *lines])
    files = {
        "plain.nq": "".join(f"{line}\n" for line in plain(rng)),
        "terms.nt": text,
        "terms-for-jena.nt": text if has_rdf_12 else text.replace("<<(", "<<").replace(")>>", ">>"),
        "prefixed.trig": PREFIXED,
        "iris.ttl": "".join(f"{line}\n" for line in iris()),
    }
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
