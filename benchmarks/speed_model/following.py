"""Give each slowed kernel its verdict, follow the first advice, and see how much of the promised gain comes."""

from contextlib import nullcontext
from functools import partial

from clocking import has_gpu, launch_of, warm_us
from slowed import CASES
from weightless import weightless

from tilekit.profiling.subject import RealLaunch
from tilekit.profiling.verdict import verdict_on
from tilekit.runtime import backends

SMALL = 32


def follow_one(case, is_small):
    runs = has_gpu() or is_small
    with nullcontext() if runs else weightless():
        launch = case.make(SMALL if is_small else 1)
    verdict = verdict_on(RealLaunch(launch_of(launch), backends.current_device().card))
    first = next(iter(verdict.advice), None)
    result = {"cause": case.cause, "named": first and first.cause, "advice": first and first.message}
    result |= {"estimate_us": verdict.estimate.time_us, "promised": first.speedup if first else 1.0}
    if runs:
        changes = first.settings if first and first.settings else case.cure
        result |= {"before_us": warm_us(launch), "after_us": warm_us(partial(launch, **changes))}
    return result


def follow(is_small):
    """A gain is the time saved, as a share of the time before."""
    results = {}
    for name, case in CASES.items():
        result = results[name] = follow_one(case, is_small)
        gain = result.get("before_us", float("nan")) / result.get("after_us", 1)
        result["kept"] = 1 - 1 / gain >= (1 - 1 / result["promised"]) / 2
        got = f"got {gain:6.2f}x" if has_gpu() else ""
        print(f"{name:36}{case.cause:18}{result['named'] or 'nothing':18}promised {result['promised']:6.2f}x  {got}")
    named = [each for each in results.values() if each["named"] == each["cause"]]
    print(f"The first advice names the cause in {len(named)} of {len(results)}.")
    if has_gpu():
        print(
            f"Following it gives at least half of the promised gain in {sum(each['kept'] for each in named)} of those."
        )
    return results
