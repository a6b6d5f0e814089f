"""A team past the limit is refused before any environment of that size is made."""

import pettingzoo
import pytest

from rllib_ina import InputError, MADDPGConfig, Stage
from rllib_ina.env.check import check_sizes
from rllib_ina.env.factory import EnvFactory
from rllib_ina.spec.limits import MAX_TEAM_SIZE
from rllib_ina.spec.sizes import read_size
from rllib_ina.spec.stages import read_schedule

REFUSED = "is 100,000, and the limit is 4,096"


def spread(n_agents=2):
    import mpe2  # noqa: F401 (it registers its ids)

    assert n_agents < 10
    return pettingzoo.make("parallel", "mpe/simple_formation", N=n_agents)


def test_the_limit_itself_is_allowed():
    assert read_size(float(MAX_TEAM_SIZE)) == 4096
    for size in (MAX_TEAM_SIZE + 1, 10**400):
        with pytest.raises(InputError, match="the limit is 4,096"):
            read_size(size)


def test_a_stage():
    with pytest.raises(InputError, match=f"A Stage's size {REFUSED}"):
        read_schedule([Stage(size=100_000, at_env_steps=10)])


def test_a_later_size_is_refused_before_the_first_is_made():
    with pytest.raises(InputError, match=REFUSED):
        check_sizes(EnvFactory(lambda n_agents: pytest.fail("it was made")), 2, [100_000])


@pytest.mark.parametrize(
    "change",
    [
        lambda config: config.team(size=100_000),
        lambda config: config.environment(env_config={"n_agents": 100_000}),
        lambda config: config.growth(schedule=[Stage(size=100_000, at_env_steps=10)]),
    ],
)
def test_a_config(change):
    with pytest.raises(InputError, match=REFUSED):
        change(MADDPGConfig().environment(spread)).build_algo()


def test_a_resize_leaves_the_team_as_it_was(build):
    algorithm = build(MADDPGConfig().environment(spread).team(size=2))
    for grow in (lambda: algorithm.resize(100_000), lambda: algorithm.add_agents(99_998)):
        with pytest.raises(InputError, match=REFUSED):
            grow()
    assert algorithm.agent_ids == ["agent_0", "agent_1"]


def test_a_small_size_that_gives_too_many_agents():
    def crowd(n_agents):
        env = spread(n_agents)
        env.possible_agents = list(range(50_000 * n_agents))
        return env

    with pytest.raises(InputError, match=f"number of agents in crowd {REFUSED}"):
        check_sizes(EnvFactory(crowd), 2, [])
