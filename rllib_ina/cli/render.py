"""`rllib-ina render`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from rllib_ina.cli.environment import load_with_factory
from rllib_ina.cli.extras import needs
from rllib_ina.env.baselines import Play
from rllib_ina.env.dict_envs import DictEnvs
from rllib_ina.env.score import cast, episode_seeds, newcomers
from rllib_ina.errors import InputError
from rllib_ina.inference.files import staged
from rllib_ina.spec.team import Team

HOLD = 0.5  # seconds for which an episode's last frame stays


def run(options: Namespace) -> None:
    out = options.out.expanduser()
    if (kind := out.suffix.lower()) not in (".gif", ".mp4"):
        raise InputError(f"--out must end in .gif or .mp4, not {out.name!r}.")
    if kind == ".mp4":
        needs("video", "imageio_ffmpeg")
    trained, source, size = load_with_factory(options)
    team, play = cast(trained, source, size)
    env = replace(source, env_config={**source.env_config, "render_mode": "rgb_array"}).make(size)
    if hasattr(env, "newcomers"):
        env.newcomers = [team.agents[place] for place in newcomers(trained, team)]
    fps = options.fps or getattr(env, "metadata", {}).get("render_fps", 10)
    with closing(env), staged(out.parent) as staging:
        frames = _frames(env, team, play, episode_seeds(options.episodes, options.seed), fps)
        (_write_gif if kind == ".gif" else _write_mp4)(frames, staging / out.name, fps)
    print(f"Wrote {out}")


def _frames(
    env: object, team: Team, play: Play, seeds: np.ndarray, fps: int
) -> Iterator[np.ndarray]:
    worlds = DictEnvs(team, [env])

    def frame() -> np.ndarray:
        if not isinstance(picture := worlds.envs[0].render(), np.ndarray):
            raise InputError('The environment drew no picture with render_mode="rgb_array".')
        return np.array(picture, np.uint8)

    for seed in seeds[:, None]:
        worlds.reset(np.zeros(1, int), seed)
        yield frame()
        while not worlds.step(play(worlds.seen)).ended[0]:
            yield frame()
        yield from [frame()] * (1 + round(HOLD * fps))


def _write_gif(frames: Iterator[np.ndarray], file: Path, fps: int) -> None:
    pictures = map(Image.fromarray, frames)
    next(pictures).save(
        file, "GIF", save_all=True, append_images=pictures, duration=1000 / fps, loop=0
    )


def _write_mp4(frames: Iterator[np.ndarray], file: Path, fps: int) -> None:
    import imageio.v2 as imageio

    with imageio.get_writer(file, fps=fps, macro_block_size=2, ffmpeg_log_level="error") as film:
        for frame in frames:
            film.append_data(frame)  # type: ignore[attr-defined]
