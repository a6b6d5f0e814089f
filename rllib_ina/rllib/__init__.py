"""The adapters between the core and RLlib, which every algorithm shares."""

from rllib_ina import format1

format1.answer_old_paths()
