"""The command hashfold-spark. This file can also be given to spark-submit."""

import argparse
import importlib.util
import json
import signal
import sys
import time

from hashfold.job import HashfoldError, Layout, call, find_binary, planned

USAGE = "hashfold-spark COMMAND [--master URL] -o DIR [OPTIONS] INPUT..."
DESCRIPTION = """Run a hashfold command on Apache Spark. The commands and their options are
hashfold's, and --memory is the cap of each task (512M by default). DIR gets part-00000,
part-00001, ... and last _SUCCESS."""


def cluster_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        usage=USAGE, description=DESCRIPTION, add_help=False, allow_abbrev=False
    )
    add = parser.add_argument
    add(
        "--master",
        metavar="URL",
        help="Spark's master (default: that of Spark's settings, or local)",
    )
    add("--conf", metavar="KEY=VALUE", action="append", default=[], help="a setting of Spark's")
    add("--work", metavar="DIR", help="a new folder for the tasks' results (default: beside DIR)")
    add("--split-size", metavar="SIZE", help="the input of one task (default: 256M or more)")
    add("--partitions", metavar="N", type=int, help="the tasks that divide the keys")
    add("--stats", action="store_true", help="end standard error with the job's figures, as JSON")
    add("-h", "--help", action="store_true", help="show this, and the command's options")
    return parser


def output_of(arguments: list[str]) -> str:
    parser = argparse.ArgumentParser(usage=USAGE, add_help=False, allow_abbrev=False)
    parser.add_argument("-o", "--output", "--loc", dest="output", metavar="DIR", required=True)
    return str(parser.parse_known_args(arguments)[0].output)


def run(options: argparse.Namespace, arguments: list[str]) -> None:
    layout = Layout(work=options.work, split_size=options.split_size, partitions=options.partitions)
    output = output_of(arguments)
    if not importlib.util.find_spec("pyspark"):
        raise HashfoldError("pyspark is missing; `pip install 'hashfold[spark]'` adds it")
    # Planning comes first, so that a slip shows before Spark has taken its time to start.
    with planned(arguments, output, layout) as job:
        from pyspark.sql import SparkSession

        builder = SparkSession.builder.appName(f"hashfold {arguments[0]}")
        for key, _, value in (setting.partition("=") for setting in options.conf):
            builder = builder.config(key, value)
        with (builder.master(options.master) if options.master else builder).getOrCreate() as spark:
            # A failed task is reported below, in one line.
            spark.sparkContext.setLogLevel("OFF")
            start = time.monotonic()
            result = job.run(spark)
            seconds = round(time.monotonic() - start, 3)
    for notice in result.notices:
        print(f"hashfold: {notice}", file=sys.stderr)
    if options.stats:
        print(json.dumps({**result.stats, "seconds": seconds}), file=sys.stderr)


def main() -> int:
    parser = cluster_parser()
    options, arguments = parser.parse_known_args()
    # So that the work folder is removed then, too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        if options.help or not arguments:
            print(parser.format_help(), call(find_binary(), *arguments[:1], "--help"), sep="\n")
            return 0 if options.help else 2
        run(options, arguments)
    except HashfoldError as error:
        print(f"hashfold: {error}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
