"""`rllib-ina export`."""

from argparse import Namespace

from rllib_ina.cli.environment import encoders_from, environment_from
from rllib_ina.cli.extras import needs
from rllib_ina.experiment import export


def run(options: Namespace) -> None:
    if options.onnx:
        needs("onnx", "onnx", "onnxscript")
    team = {"size": options.team, "encoders": encoders_from(options), **environment_from(options)}
    print(f"Wrote {export(options.checkpoint, options.out, onnx=options.onnx, **team)}")
