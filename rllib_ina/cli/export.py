"""`rllib-ina export`."""

from argparse import Namespace

from rllib_ina.cli.environment import checkpoint_in
from rllib_ina.cli.extras import needs
from rllib_ina.errors import InputError
from rllib_ina.inference import files
from rllib_ina.inference.trained import load_team


def run(options: Namespace) -> None:
    out = options.out.expanduser()
    if options.onnx:
        needs("onnx", "onnx", "onnxscript")
    if (out / files.DESCRIPTION).exists():
        raise InputError(f"{out} already holds a team. Choose another --out.")
    trained = load_team(checkpoint_in(options.checkpoint))
    with files.staged(out) as staging:
        trained.save(staging)
        if options.onnx:
            from rllib_ina.inference.onnx import export_onnx

            export_onnx(trained, staging / "team.onnx")
    print(f"Wrote {out}")
