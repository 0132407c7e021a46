"""The table that overhead.py prints: what each tool adds, round by round."""

import math
import statistics
from dataclasses import dataclass, field

# Student's t for a two-sided 95% interval, by degrees of freedom.
T_95 = {
    1: 12.71,
    2: 4.30,
    3: 3.18,
    4: 2.78,
    5: 2.57,
    6: 2.45,
    7: 2.36,
    8: 2.31,
    10: 2.23,
    15: 2.13,
    20: 2.09,
    30: 2.04,
}
# Each tool beside the one that differs from it in a single thing.
PAIRS = (
    ("warpline", "old"),
    ("watch", "old-watch"),
    ("memory", "warpline"),
    ("watch-mem", "watch"),
)


@dataclass
class Samples:
    by_round: dict[int, float] = field(default_factory=dict)
    sizes: str = ""


def difference(ours: Samples, theirs: Samples) -> tuple[float, float]:
    """The mean difference within a round, and half the width of its interval.

    Pairing takes out the machine's slow drift. Both are NaN with fewer than two shared rounds.
    """
    gaps = [ours.by_round[n] - theirs.by_round[n] for n in ours.by_round if n in theirs.by_round]
    if len(gaps) < 2:
        return math.nan, math.nan
    t = T_95[max(freedom for freedom in T_95 if freedom < len(gaps))]
    return statistics.mean(gaps), t * statistics.stdev(gaps) / math.sqrt(len(gaps))


def print_table(title: str, results: dict[str, Samples]) -> None:
    results = {tool: samples for tool, samples in results.items() if samples.by_round}
    if "untraced" not in results:
        return
    untraced = results["untraced"]
    print(f"\n{title}")
    print(
        f"{'':10}{'runs':>5}{'mean':>9}{'min':>9}{'max':>9}{'added':>18}{'more':>8}"
        + (f"{'over nsys':>18}{'of nsys':>9}" if "nsys" in results else "")
    )
    for tool, samples in results.items():
        runs = list(samples.by_round.values())
        line = f"{tool:10}{len(runs):5}{statistics.mean(runs):9.3f}{min(runs):9.3f}{max(runs):9.3f}"
        cost, margin = difference(samples, untraced)
        if tool != "untraced":
            more = cost / statistics.mean(untraced.by_round.values())
            line += f"{cost:9.3f} +-{margin:6.3f}{more:8.1%}"
        if tool not in ("untraced", "nsys") and "nsys" in results:
            line += "{:9.3f} +-{:6.3f}".format(*difference(samples, results["nsys"]))
            nsys_cost = difference(results["nsys"], untraced)[0]
            line += f"{cost / nsys_cost:9.2f}" if nsys_cost > 0 else ""
        print(f"{line}  {samples.sizes}".rstrip(), flush=True)
    for tool, base in PAIRS:
        if tool in results and base in results:
            cost, margin = difference(results[tool], results[base])
            more = cost / statistics.mean(untraced.by_round.values())
            print(f"{f'{tool} over {base}':42}{cost:9.3f} +-{margin:6.3f}{more:8.1%}", flush=True)
