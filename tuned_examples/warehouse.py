"""RWARE's tiny warehouse with our defaults. It needs `pip install '.[rware]'`."""

from rllib_ina import MAPPOConfig
from rllib_ina.cli.example import run_example

methods = {"mappo": MAPPOConfig().environment("rware-tiny-4ag-v2")}

if __name__ == "__main__":
    run_example(methods, sizes=[4], steps=[2_000_000])
