"""The inputs that several suites share."""

from dataclasses import replace

from inputs import Generated

FEW = Generated("few", 50_000_000)
WORDS = Generated("words", 130_000_000)
QUERIES = Generated("queries", 36_000_000)
URLS = Generated("urls", 16_000_000)
TWO_URL_FILES = (URLS, replace(URLS, seed=2))
TEN_QUERY_FILES = tuple(replace(QUERIES, seed=seed) for seed in range(1, 11))
FEWER_URLS = Generated("urls", 10_000_000)
IPV4 = Generated("ipv4", 50_000_000)
API = Generated("api", 10_000_000)
SPARSE = Generated("sparse", 16_000_000)
LOG = Generated("log", 5_500_000)
CSV = Generated("csv", 7_500_000)
JSON = Generated("json", 4_500_000)
ORDERS = Generated("orders", 17_000_000)
CUSTOMERS = Generated("customers", ORDERS.lines // 5)
REGIONS = Generated("regions", 200)
RDF = Generated("rdf", 5_000_000)
MUCH_RDF = Generated("rdf", 100_000_000)
FOUR_GB_FILES = tuple(replace(source, lines=4 * source.lines) for source in (QUERIES, URLS))
