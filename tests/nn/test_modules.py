"""The user's own networks, and actions of several parts."""

import numpy as np
import onnxruntime
import pytest
import torch
import tree
from gymnasium import spaces
from torch import nn

from rllib_ina import InputError, load_team
from rllib_ina.experiment import export
from toys import RULES, Everything, Signal, everything_layout, quick, score_of, train


class Graph(Signal):
    """The sign is that of the node which an agent's first edge leads to."""

    def observation_space(self, agent):
        count = len(self.possible_agents) + 1
        return spaces.Dict(
            edges=spaces.Box(0, 1, (count, count)), nodes=spaces.Box(-1, 1, (count, 1))
        )

    def observe(self, agent):
        count = len(self.possible_agents) + 1
        edges = np.eye(count, dtype=np.float32)[self.random.permutation(count)]
        nodes = np.float32(self.random.choice([-1, 1], (count, 1)))
        nodes[edges[0].argmax()] = self.signs[agent]
        return {"edges": edges, "nodes": nodes}


class Convolution(nn.Module):
    def __init__(self, nodes, edges):
        super().__init__()
        self.message = nn.Linear(nodes[1], 8)
        self.register_buffer("gain", torch.rand(8) + 1)

    def forward(self, nodes, edges):
        return (edges @ self.message(nodes))[:, 0] * self.gain


ENCODERS = {"nodes, edges": Convolution}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("sharing", ["policy", "none"])
def test_a_graph_network_trains_grows_and_loads(build, rule, sharing, tmp_path):
    networks = "pooled" if sharing == "policy" else "dense"
    config = quick(Graph, rule, layout=None, sharing=sharing, networks=networks)
    algorithm = build(config.team(encoders=ENCODERS))
    train(algorithm, 6)
    algorithm.add_agents(2)
    algorithm.train()
    assert score_of(algorithm).min() > 4

    path, observations = algorithm.save_to_path(tmp_path), Graph(4).reset(seed=0)[0]
    loaded = load_team(path, encoders=ENCODERS).act(observations)
    np.testing.assert_equal(loaded, algorithm.trained_team().act(observations))
    assert "Convolution" not in (tmp_path / "team.json").read_text()
    with pytest.raises(InputError, match="nodes, edges"):
        load_team(path)


def camera(shape):
    return nn.Sequential(nn.Conv2d(shape[0], 2, 5, 5), nn.Flatten(), nn.LazyLinear(4))


def test_a_module_and_an_activation_export(build, tmp_path):
    config = quick(Everything, "ppo", fcnet_activation="tanh").team(layout=everything_layout)
    algorithm = build(config.team(encoders={"camera": camera}))
    algorithm.train()
    path = algorithm.save_to_path(tmp_path / "saved")
    out = export(path, tmp_path / "out", onnx=True, encoders={"camera": camera})
    seen = Everything().reset(seed=0)[0]
    inputs = {f"agent/{k}": np.float32([[x[k] for x in seen.values()]]) for k in seen["agent_0"]}
    [[exported]] = onnxruntime.InferenceSession(out / "team.onnx").run(None, inputs)
    np.testing.assert_allclose(exported, [*algorithm.trained_team().act(seen).values()], rtol=1e-4)
    with pytest.raises(InputError, match="other weights"):
        load_team(out, encoders={"camera": lambda shape: nn.Flatten()})


class Branching(Convolution):
    def forward(self, nodes, edges):
        return super().forward(nodes, edges) if nodes.sum() < 1e9 else None


@pytest.mark.slow
@pytest.mark.parametrize(("module", "compiles"), [(Convolution, True), (Branching, False)])
def test_a_module_compiles_where_it_can(build, module, compiles, caplog):
    config = quick(Graph, "dqn", layout=None, encoders={"nodes,edges": module})
    config.framework(torch_compile_learner=True, torch_compile_learner_dynamo_backend="aot_eager")
    train(algorithm := build(config), 6)
    assert score_of(algorithm).min() > 4 and ("run eagerly" not in caplog.text) == compiles


def flat(shape):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(4))


@pytest.mark.parametrize(
    ("encoders", "message"),
    [
        ({"node": flat}, "'node'.*'nodes'"),
        ({"nodes": nn.Linear(1, 4)}, "class or function that takes those shapes"),
        ({"nodes": lambda shape: nn.Identity()}, r"\[batch, features\]"),
        ({"nodes": flat, "edges": flat}, "other weights or outputs at size 3"),
    ],
)
def test_a_module_that_does_not_fit_is_refused(build, encoders, message):
    with pytest.raises(InputError, match=message):
        build(quick(Graph, layout=None, encoders=encoders)).add_agents(1)


PARTS = {
    "hybrid": spaces.Dict(pick=spaces.Discrete(2, start=3), power=spaces.Box(2, 6, (1,))),
    "nested": spaces.Tuple([spaces.Discrete(2), spaces.Dict(lights=spaces.MultiBinary(2))]),
    "switches": spaces.MultiBinary([2, 1]),
}
BEST = {  # for a negative sign, and for a positive one
    "hybrid": ([3, 6], [4, 2]),
    "nested": ([0, 1, 0], [1, 0, 0]),
    "switches": ([0, 1], [1, 1]),
}


def numbers(action):
    return np.hstack([np.ravel(x) for x in tree.flatten(action)])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("kind", PARTS)
def test_actions_of_several_parts_train_grow_and_export(build, rule, kind, tmp_path):
    class Parts(Signal):
        def action_space(self, agent):
            return PARTS[kind]

        def reward(self, agent, actions):
            return -np.abs(numbers(actions[agent]) - BEST[kind][int(self.signs[agent] > 0)]).sum()

    if (rule, kind) == ("dqn", "hybrid"):
        with pytest.raises(InputError, match="needs discrete actions"):
            build(quick(Parts, rule))
        return
    algorithm = build(quick(Parts, rule))
    train(algorithm, 10)
    algorithm.add_agents(1)
    algorithm.train()
    assert score_of(algorithm).min() > -0.9
    onnx = rule == "ppo" and kind != "switches"
    out = export(algorithm.save_to_path(tmp_path / "saved"), tmp_path / "out", onnx=onnx)
    seen = Parts(3).reset(seed=0)[0]
    action = load_team(out).act(seen)["agent_1"]
    assert PARTS[kind].contains(action)
    batch = algorithm.get_module("agent_1").forward_inference({"obs": seen["agent_1"][None]})
    np.testing.assert_allclose(numbers(batch["actions"]), numbers(action), rtol=1e-5)
    if onnx:
        inputs = {"agent/observation": np.float32([[*seen.values()]])}
        outputs = onnxruntime.InferenceSession(out / "team.onnx").run(None, inputs)
        np.testing.assert_allclose(numbers([x[0, 1] for x in outputs]), numbers(action), rtol=1e-5)
