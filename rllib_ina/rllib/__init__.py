"""The adapters between the core and RLlib, which every algorithm shares."""
