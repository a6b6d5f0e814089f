"""Filming a saved team, as GIF or MP4."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from rllib_ina.data.memory import Memory
from rllib_ina.env.baselines import Play
from rllib_ina.env.copies import Copy
from rllib_ina.env.dict_envs import DictEnvs
from rllib_ina.env.sampler import episode_seeds
from rllib_ina.env.score import newcomers, team_and_play
from rllib_ina.errors import InputError
from rllib_ina.experiment.folder import Location
from rllib_ina.experiment.plan import check_seed
from rllib_ina.experiment.saved import load_with_env
from rllib_ina.spec.limits import MAX_EPISODE_STEPS
from rllib_ina.spec.sizes import Size
from rllib_ina.spec.team import Team

HOLD = 0.5  # seconds for which an episode's last frame stays


def render(
    path: Location,
    out: Location,
    *,
    size: Size | None = None,
    episodes: int = 3,
    seed: int = 0,
    fps: int | None = None,
    max_episode_steps: int = MAX_EPISODE_STEPS,
    **environment: Any,
) -> Path:
    """Film the team at `path` into the file `out`. See `load_with_env` for `environment`."""
    out = Path(out).expanduser()
    if (write := {".gif": _write_gif, ".mp4": _write_mp4}.get(out.suffix.lower())) is None:
        raise InputError(f"--out must end in .gif or .mp4, not {out.name!r}.")
    check_seed(seed)
    trained, factory, size = load_with_env(path, size, **environment)
    team, play = team_and_play(trained, factory, size)
    copy = Copy(
        replace(factory, env_config={**factory.env_config, "render_mode": "rgb_array"}), size
    )
    if hasattr(env := copy.env, "newcomers"):
        env.newcomers = [team.agents[position] for position in newcomers(trained, team)]
    fps = fps or getattr(env, "metadata", {}).get("render_fps", 10)
    out.parent.mkdir(parents=True, exist_ok=True)
    with closing(copy), TemporaryDirectory(prefix=".", dir=out.parent) as staging:
        frames = _frames(copy, team, play, episode_seeds(episodes, seed), fps, max_episode_steps)
        write(frames, Path(staging, out.name), fps)
        Path(staging, out.name).replace(out)
    return out


def _frames(
    copy: Copy, team: Team, play: Play, seeds: np.ndarray, fps: int, max_steps: int
) -> Iterator[np.ndarray]:
    envs = DictEnvs(team, [copy])

    def frame() -> np.ndarray:
        if not isinstance(picture := copy.env.render(), np.ndarray):
            raise InputError('The environment drew no picture with render_mode="rgb_array".')
        return np.array(picture, np.uint8)

    for seed in seeds[:, None]:
        envs.reset(np.zeros(1, int), seed)
        memory = Memory()
        for _ in range(max_steps):
            yield frame()
            if envs.step([role["action"] for role in memory.act(play, envs.obs)]).ended[0]:
                break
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
