"""Fuzz our own parsers with atheris: `python -m tests.fuzz [--seconds N] [TARGET...]`.

Each module in `targets` has `check(data)`, which raises on a fault, `SEEDS` to start from, and
`WORDS` for the mutator. The corpus and any failing input are kept in `build/fuzz/TARGET`.
"""

import argparse
import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
TARGETS = [module.name for module in pkgutil.iter_modules([str(HERE / "targets")])]
# An input of a few KiB that needs more than this is a fault too.
LIMITS = ["-max_len=4096", "-timeout=10", "-rss_limit_mb=1024"]


def fuzz(name, seconds, replay):
    """libFuzzer takes the process over, and exits."""
    import atheris

    with atheris.instrument_imports(include=["strixcore", "strix_frontends"]):
        target = importlib.import_module(f"tests.fuzz.targets.{name}")
    folder = HERE.parent.parent / "build" / "fuzz" / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.SEEDS):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    words = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.WORDS)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))
    flags = [f"-max_total_time={seconds}", f"-dict={folder}/words", f"-artifact_prefix={folder}/"]
    inputs = replay or str(folder / "corpus")
    atheris.Setup(
        [name, *LIMITS, *flags, "-verbosity=0", "-print_final_stats=1", inputs], target.check
    )
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default 60)")
    parser.add_argument("--replay", metavar="FILE", help="give one target this input alone")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"there is no {min(unknown)}; the targets are {', '.join(TARGETS)}")
    if len(args.targets) == 1:
        fuzz(args.targets[0], args.seconds, args.replay)
    if args.replay:
        parser.error("--replay needs one target")
    failed = []
    for name in args.targets or TARGETS:
        print(f"== {name}", flush=True)
        if subprocess.call([sys.executable, "-m", "tests.fuzz", name, f"--seconds={args.seconds}"]):
            failed.append(name)
    sys.exit(f"faults in: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
