"""Whether finished runs left the plateau of token frequencies, stayed finite, and ended at their best.

    python -m benchmarks.steadiness RUN...

It fails if a run did not beat the frequencies at [MASK] beyond noise, skipped a step, or ended over 0.05 nats above
its best.
"""

import argparse
import sys

from maskmill import history
from maskmill.system.tables import table

MOST_ABOVE_BEST = 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+")
    rows, unsteady = [["", "tokens", "frequencies", "last loss", "least gain", "above its best", "skipped steps"]], []
    for run in parser.parse_args().runs:
        lines = history(run).to_pylist()
        scores, steps = ([line for line in lines if line["split"] == split] for split in ("eval", "train"))
        last, skipped = scores[-1], steps[-1]["skipped_steps"]
        above_best = last["masked_lm_loss"] - min(score["masked_lm_loss"] for score in scores)
        losses = (last["frequency_loss"], last["masked_lm_loss"], last["hidden_gain_low"], above_best)
        rows.append([run, f"{steps[-1]['tokens']:,}", *(f"{loss:.3f}" for loss in losses), str(skipped)])
        if last["hidden_gain_low"] <= 0 or skipped or above_best > MOST_ABOVE_BEST:
            unsteady.append(run)
    print(table(rows))
    if unsteady:
        sys.exit(f"Not steady: {', '.join(unsteady)}")


if __name__ == "__main__":
    main()
