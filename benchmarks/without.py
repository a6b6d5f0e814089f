"""Usage: without.py PART train ENV ... Runs `rllib-ina` less a part that no setting turns off."""

import math
import sys
from unittest import mock

import torch

from rllib_ina.cli.main import main

PARTS = {
    "gap": ("rllib_ina.nn.entities._gap", lambda own, others: torch.zeros_like(own.real)),
    "block_variance": ("rllib_ina.rules.maddpg.MADDPGRule.MAX_BLOCK_VARIANCE", math.inf),
}

if __name__ == "__main__":
    with mock.patch(*PARTS[sys.argv[1]]):
        sys.exit(main(sys.argv[2:]))
