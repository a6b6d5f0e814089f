"""RLlib's episode callbacks. Episodes are built only where a user has such a callback."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

EVENTS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end")


class EpisodeListener:
    def __init__(self, runner: Any, module_of: Callable[[Any], str]) -> None:
        self.runner, self.module_of = runner, module_of
        self.episodes: dict[int, MultiAgentEpisode] = {}
        self.finished: list[MultiAgentEpisode] = []

    @staticmethod
    def is_needed(runner: Any) -> bool:
        return any(
            getattr(runner.config, f"callbacks_{event}")
            or any(
                getattr(type(callback), event) is not getattr(RLlibCallback, event)
                for callback in runner.callbacks
            )
            for event in (*EVENTS, "on_sample_end")
        )

    def started(self, env_index: int, env: Any, observations: dict, infos: dict) -> None:
        self.episodes[env_index] = episode = MultiAgentEpisode(
            agent_to_module_mapping_fn=lambda agent, *args, **kwargs: self.module_of(agent)
        )
        self._tell("on_episode_created", env_index, env)
        episode.add_env_reset(observations=deepcopy(observations), infos=infos)
        self._tell("on_episode_start", env_index, env)

    def stepped(self, env_index: int, env: Any, actions: dict, step: tuple, ended: bool) -> None:
        observations, rewards, terminations, truncations, infos = step
        episode = self.episodes[env_index]
        timed_out = bool(ended) and any(truncations.values())
        playing = {
            agent: observation
            for agent, observation in deepcopy(observations).items()
            if agent not in episode.agent_episodes or not episode.agent_episodes[agent].is_done
        }
        episode.add_env_step(
            playing,
            actions,
            {
                agent: reward
                for agent, reward in rewards.items()
                if agent in playing or agent in actions
            },
            {agent: info for agent, info in infos.items() if agent in playing},
            terminateds={**terminations, "__all__": bool(ended) and not timed_out},
            truncateds={**truncations, "__all__": timed_out},
        )
        self._tell("on_episode_step", env_index, env)
        if ended:
            self._tell("on_episode_end", env_index, env, prev_episode_chunks=[])
            self.finished.append(episode)

    def sampled(self) -> None:
        """`on_sample_end` gets the episodes that ended in this sample."""
        runner, (samples, self.finished) = self.runner, (self.finished, [])
        kwargs = {"env_runner": runner, "metrics_logger": runner.metrics, "samples": samples}
        make_callback(
            "on_sample_end", runner.callbacks, runner.config.callbacks_on_sample_end, kwargs=kwargs
        )

    def _tell(self, event: str, env_index: int, env: Any, **extra: Any) -> None:
        runner = self.runner
        kwargs = {
            "episode": self.episodes[env_index],
            "env_runner": runner,
            "metrics_logger": runner.metrics,
            "env": env,
            "env_index": env_index,
            "rl_module": runner.module,
        }
        functions = getattr(runner.config, f"callbacks_{event}")
        make_callback(event, runner.callbacks, functions, kwargs=kwargs | extra)
