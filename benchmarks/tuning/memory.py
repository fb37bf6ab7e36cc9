"""The peak memory of one prompt-tuning step on the CPU, in chunks and whole, on random weights."""

import argparse
import math
import resource

import torch

from benchmarks.tuning import common, step
from labelsieve.trainer.prompts import contexts


def peak_gigabytes() -> float:
    """Of this process so far, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=500)
    model, classes = step.random_model(), step.made_up_classes(parser.parse_args().classes)
    common.print_header(["Step", "Peak before it, GB", "Peak after it, GB", "Seconds"])
    # A peak only rises, so the smaller comes first.
    for name, budget in (("In chunks", contexts.CPU_ACTIVATION_BYTES), ("Whole", math.inf)):
        contexts.CPU_ACTIVATION_BYTES = budget
        one_step, before = step.our_step(model, classes, torch.device("cpu")), peak_gigabytes()
        seconds = step.seconds(one_step, 1)
        common.print_row([name, before, peak_gigabytes(), seconds])


if __name__ == "__main__":
    main()
