"""The weights that the releases validated and ended on, for each repeatable setting of scenario.py."""

from pathlib import Path

import torch

# e998c05 has those that it changed: with a codec, the mean for a validation travels in that codec.
WEIGHTS = {
    name: course
    for release in ("8528d6f", "e998c05")
    for name, course in torch.load(Path(__file__).with_name(release) / "weights.pt").items()
}
