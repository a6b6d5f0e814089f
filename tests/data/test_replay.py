import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from rllib_ina import TeamReplayBuffer
from rllib_ina.data.returns import n_step_transitions
from rllib_ina.env.describe import describe
from rllib_ina.env.factory import EnvFactory
from toys import Signal, layout, random_rollout, signal_factory


def numbered(first, count):
    return [{"reward": torch.arange(first, first + count).float().view(-1, 1, 1).expand(-1, 2, 1)}]


def held(replay):
    return replay.unpack(replay.storage)[0]["reward"][: len(replay), 0, 0].tolist()


def test_the_oldest_rows_make_way_and_memory_stays_put():
    replay = TeamReplayBuffer(describe(signal_factory(), 2), capacity=5)
    replay.add(numbered(0, 3))
    address = replay.storage["float32"].data_ptr()
    replay.add(numbered(3, 4))
    assert held(replay) == [5, 6, 2, 3, 4]
    replay.add(numbered(7, 12))
    assert sorted(held(replay)) == [14, 15, 16, 17, 18]
    assert replay.storage["float32"].data_ptr() == address


@pytest.mark.parametrize(
    ("capacity", "kept"), [(5, [3, 4, 5, 6, 7]), (3, [5, 6, 7]), (9, [2, 3, 4, 5, 6, 7])]
)
def test_a_restored_replay_drops_its_oldest_rows_first(capacity, kept):
    team = describe(signal_factory(), 2)
    saved, restored = TeamReplayBuffer(team, 5), TeamReplayBuffer(team, capacity)
    saved.add(numbered(0, 7))
    restored.set_state(saved.get_state())
    restored.add(numbered(7, 1))
    assert sorted(held(restored)) == kept


def test_a_replay_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r'[\d,.]+ GB.*replay_buffer_config\["capacity"\]'):
        TeamReplayBuffer(describe(signal_factory(), 2), capacity=10**13)


def test_images_stay_bytes_and_the_default_capacity_fits():
    class Screen(Signal):
        def observation_space(self, agent):
            return Box(0, 255, (400, 400, 3), np.uint8)

    replay = TeamReplayBuffer(describe(EnvFactory(Screen), 4))
    assert replay.unpack(replay.storage)[0]["pixels"].dtype == torch.uint8
    assert 2**29 < replay.capacity * replay.row_bytes <= 2**30


class Counting(Signal):
    def reward(self, agent, actions):
        return 10.0**self.time

    def dies(self, agent):
        return agent == "agent_1" and self.time == 2


def test_n_step_returns_stop_at_deaths_time_limits_and_the_fragments_end():
    factory = EnvFactory(Counting, {"length": 5}, layout=layout)
    [transitions] = n_step_transitions(random_rollout(factory, 2, steps=6), gamma=0.5, n_step=3)
    rows = {name: x[::4] for name, x in transitions.items()}
    assert rows["reward"][:, 0, 0].tolist() == [6, 10, 3100, 6000, 10_000, 1]
    assert rows["discount"][:, 0, 0].tolist() == [0.25, 0.5, 0.125, 0.25, 0.5, 0.5]
    assert rows["next_obs"][:, 0, 1].tolist() == [2, 2, 5, 5, 5, 1]  # the true last observation
    assert rows["reward"][:, 1, 0].tolist() == [6, 10, 0, 0, 0, 1]
    assert rows["discount"][:2, 1, 0].tolist() == [0, 0]
    assert rows["alive"][:, 1, 0].tolist() == [1, 1, 0, 0, 0, 1]


def test_with_no_discount_a_time_limit_ends_the_return():
    rollout = random_rollout(signal_factory(), 2, steps=6)
    [rows] = n_step_transitions(rollout, gamma=1.0, n_step=2)
    assert rows["discount"][::4, 0, 0].tolist() == [1, 1, 1, 0, 0, 1]
