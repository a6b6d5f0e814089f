"""`rllib-ina render`."""

from argparse import Namespace

from rllib_ina.cli.environment import encoders_from, environment_from
from rllib_ina.cli.extras import needs
from rllib_ina.experiment import render


def run(options: Namespace) -> None:
    if options.out.suffix.lower() == ".mp4":
        needs("video", "imageio_ffmpeg")
    out = render(
        options.checkpoint,
        options.out,
        size=options.team,
        episodes=options.episodes,
        seed=options.seed,
        fps=options.fps,
        max_episode_steps=options.max_episode_steps,
        encoders=encoders_from(options),
        **environment_from(options),
    )
    print(f"Wrote {out}")
