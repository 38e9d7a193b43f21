"""Calibrate the model behind `tilekit profile`, and compare it with true times.

With no GPU:
    tilekit run benchmarks/speed_model slowed                 # does the first advice name the cause?
    tilekit run benchmarks/speed_model compare times.json --plot scatter.svg [--held-out]

On a GPU, with the libraries that benchmarks/real_kernels names:
    tilekit run benchmarks/speed_model all FOLDER             # the next three, in at most --seconds
    tilekit run benchmarks/speed_model constants FOLDER       # the card's figures, beside the target's
    tilekit run benchmarks/speed_model slowed FOLDER          # and what following the advice gains
    tilekit run benchmarks/speed_model record FOLDER [NAME...]    # times.json: every config of every launch

`--small` is for rehearsing those under `tilekit run --backend simulate`. Its times mean nothing.
"""

import argparse
import json
import os
import sys
import time
import traceback
from pathlib import Path

HERE = Path(__file__).parent
sys.path += [str(HERE.parent / "gpu"), str(HERE.parent / "real_kernels")]


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=("slowed", "compare", "all", "constants", "record", "part"))
    parser.add_argument("path", type=Path, nargs="?", help="the folder to write to, or the times to compare with")
    parser.add_argument("names", nargs="*", metavar="NAME", help="any part of the name of a case")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=440, help="after so long, keep what there is and stop")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--share", type=int, default=0, help=argparse.SUPPRESS)
    parser.add_argument("--plot", type=Path, metavar="FILE.svg")
    parser.add_argument("--held-out", action="store_true", help="report the half that is not for tuning the model")
    options = parser.parse_args()
    if options.path is None and options.command != "slowed":
        parser.error(f"`{options.command}` needs a path")
    return options


def save(folder, name, document):
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.json").write_text(json.dumps(document))


def main():
    options, start = parse_options(), time.time()
    if options.command == "compare":
        import comparing

        comparing.compare(json.loads(options.path.read_text()), options)
        return True
    import constants
    import following
    import recording

    if options.command == "part":
        recording.record_part(options.path, options.names, options.share, options.small)
        return True
    steps = {
        "constants": ("constants", lambda: constants.measure(options.small)),
        "slowed": ("slowed", lambda: following.follow(options.small)),
        "record": ("times", lambda: recording.record(options, deadline=start + options.seconds)),
    }
    is_complete = True
    for name, step in steps.values() if options.command == "all" else [steps[options.command]]:
        try:
            save(options.path, name, step())
        except Exception:  # the other steps are still worth their time on the card
            traceback.print_exc()
            is_complete = False
        print(f"{name}: done at {time.time() - start:.0f} s\n", flush=True)
    return is_complete


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
