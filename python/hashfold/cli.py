"""The command hashfold-spark. This file can also be given to spark-submit."""

import argparse
import importlib.util
import json
import logging
import re
import signal
import subprocess
import sys
from types import FrameType

from hashfold.console import Console
from hashfold.driver import run_on_spark
from hashfold.job import HashfoldError, Layout, failure, find_binary, planned

USAGE = "hashfold-spark COMMAND [--master URL] -o DIR [OPTIONS] INPUT..."
DESCRIPTION = """Run a hashfold command on Apache Spark. The commands and their options are
hashfold's, and --memory is the cap of each task (512M by default). DIR gets part-00000,
part-00001, ... and last _SUCCESS."""


class Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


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
    add("--help", action="store_true", help="show this, and the command's options")
    return parser


def output_of(arguments: list[str]) -> str:
    parser = argparse.ArgumentParser(usage=USAGE, add_help=False, allow_abbrev=False)
    parser.add_argument("-o", "--output", "--loc", dest="output", metavar="DIR", required=True)
    # Short options that take no value may stand before the o, as in -ro DIR.
    switches = "bdfghiMnqrsuVz" if arguments[0] == "sort" else "iqz"
    words = [re.sub(f"^-[{switches}]+o", "-o", word) for word in arguments]
    return str(parser.parse_known_args(words)[0].output)


def run(options: argparse.Namespace, arguments: list[str], console: Console) -> None:
    layout = Layout(work=options.work, split_size=options.split_size, partitions=options.partitions)
    output = output_of(arguments)
    if not importlib.util.find_spec("pyspark"):
        raise HashfoldError("pyspark is missing; `pip install pyspark` adds it")
    settings = {"spark.app.name": f"hashfold {arguments[0]}"}
    settings |= {key: value for key, _, value in (it.partition("=") for it in options.conf)}
    settings |= {"spark.master": options.master} if options.master else {}
    # Planning comes first, so that a slip shows before Spark has taken its time to start.
    with planned(arguments, output, layout) as job:
        result, seconds = run_on_spark(job, settings, console)
    for notice in result.notices:
        console.say(notice)
    if options.stats:
        print(json.dumps({**result.stats, "seconds": seconds}), file=sys.stderr)


def help_of(command: list[str]) -> str:
    arguments = [find_binary(), *command, "--help"]
    done = subprocess.run(arguments, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise failure(done.stderr, done.returncode)
    return done.stdout


def raise_signalled(number: int, _frame: FrameType | None) -> None:
    raise Signalled(number)


def main() -> int:
    parser = cluster_parser()
    options, arguments = parser.parse_known_args()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        # One that is ignored, as under nohup, stays so.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, raise_signalled)
    console = Console(quiet="-q" in arguments or "--quiet" in arguments)
    logging.getLogger().addHandler(console)
    # To GNU's sort, -h is an order. The binary answers for that.
    wants_help = options.help or ("-h" in arguments and arguments[0] != "sort")
    try:
        if wants_help or not arguments:
            print(parser.format_help(), help_of(arguments[:1]), sep="\n")
            return 0 if wants_help else 2
        run(options, arguments, console)
    except HashfoldError as error:
        console.say(str(error))
        return error.status
    except Signalled as signalled:
        console.say(f"stopped by {signal.Signals(signalled.number).name}")
        return 128 + signalled.number
    return 0


if __name__ == "__main__":
    sys.exit(main())
