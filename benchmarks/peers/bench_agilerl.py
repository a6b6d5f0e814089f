"""AgileRL: MADDPG, or one DQN per agent, fed from its own ReplayBuffer."""

import sys
from collections.abc import Iterable

import torch
from agilerl.algorithms import DQN, MADDPG
from agilerl.algorithms.core import OptimizerWrapper
from agilerl.components import ReplayBuffer
from agilerl.modules import EvolvableMLP, ModuleDict
from common import CAPACITY, GAMMA, HIDDEN, LR, N_ACTIONS, TAU, Flags, Steps, benchmark, parse_flags
from gymnasium import spaces
from tensordict import TensorDict

PLAIN_MLP = {"hidden_size": HIDDEN, "activation": "ReLU", "layer_norm": False}


class Critic(EvolvableMLP):
    """One MLP over all observations and actions; the stock critic adds an encoder."""

    def forward(self, obs: dict[str, torch.Tensor], actions: torch.Tensor) -> torch.Tensor:
        return self.model(torch.cat([*obs.values(), actions], dim=-1))


def fused_adam(stock: OptimizerWrapper) -> OptimizerWrapper:
    """Rebuild an optimiser as fused Adam, the fastest on CPU; AgileRL picks it only on CUDA."""
    networks = stock.networks[0]
    kwargs: dict[str, object] = {"fused": True}
    if isinstance(networks, ModuleDict):
        kwargs = dict.fromkeys(networks, kwargs)
    return OptimizerWrapper(
        torch.optim.Adam,
        networks=networks,
        lr=LR,
        optimizer_kwargs=kwargs,
        network_names=stock.network_names,
        lr_name=stock.lr_name,
    )


def fields(steps: Steps) -> dict[str, torch.Tensor]:
    return {
        "obs": steps.obs,
        "action": steps.action,
        "reward": steps.reward,
        "next_obs": steps.next_obs,
        "done": steps.terminated.float(),
    }


def matrices(networks: Iterable[torch.nn.Module]) -> list[torch.Tensor]:
    return [p for network in networks for p in network.parameters() if p.ndim == 2]


class Maddpg:
    def __init__(self, flags: Flags, obs_size: int) -> None:
        self.flags = flags
        self.buffer = ReplayBuffer(CAPACITY)
        # Agents whose ids match up to the last underscore share their networks.
        self.ids = [f"agent_{i}" if flags.shared else f"agent{i}" for i in range(flags.agents)]
        copies = range(1 if flags.shared else flags.agents)
        joint_size = flags.agents * (obs_size + N_ACTIONS)
        algo = MADDPG(
            observation_spaces=[spaces.Box(-torch.inf, torch.inf, (obs_size,))] * flags.agents,
            action_spaces=[spaces.Box(-1, 1, (N_ACTIONS,))] * flags.agents,
            agent_ids=self.ids,
            actor_networks=[
                EvolvableMLP(obs_size, N_ACTIONS, output_activation="Tanh", **PLAIN_MLP)
                for _ in copies
            ],
            critic_networks=[Critic(joint_size, 1, **PLAIN_MLP) for _ in copies],
            batch_size=flags.batch,
            lr_actor=LR,
            lr_critic=LR,
            gamma=GAMMA,
            tau=TAU,
        )
        algo.actor_optimizers = fused_adam(algo.actor_optimizers)
        algo.critic_optimizers = fused_adam(algo.critic_optimizers)
        self.algo = algo
        self.actors = list(algo.actors.values())

    def act(self, obs: torch.Tensor) -> torch.Tensor:
        if self.flags.shared:
            return self.actors[0](obs)
        return torch.cat([actor(row) for actor, row in zip(self.actors, obs, strict=True)])

    def store(self, steps: Steps) -> None:
        self.buffer.add(TensorDict(fields(steps), steps.obs.shape[:1]))

    def update(self) -> None:
        # Agents are stored stacked and split here: five gathers, not five per agent.
        batch = self.buffer.sample(self.flags.batch)
        split = {k: dict(zip(self.ids, v.unbind(1), strict=True)) for k, v in batch.items()}
        self.algo.learn(TensorDict(split, batch.batch_size))

    def weights(self) -> list[torch.Tensor]:
        algo = self.algo
        return matrices([algo.actors, algo.critics, algo.actor_targets, algo.critic_targets])


class Dqn:
    def __init__(self, flags: Flags, obs_size: int) -> None:
        self.flags = flags
        self.buffer = ReplayBuffer(CAPACITY)
        self.algos = [
            DQN(
                spaces.Box(-torch.inf, torch.inf, (obs_size,)),
                spaces.Discrete(N_ACTIONS),
                actor_network=EvolvableMLP(obs_size, N_ACTIONS, **PLAIN_MLP),
                batch_size=flags.batch,
                lr=LR,
                gamma=GAMMA,
                tau=TAU,
                double=True,
            )
            for _ in range(1 if flags.shared else flags.agents)
        ]
        for algo in self.algos:
            algo.optimizer = fused_adam(algo.optimizer)

    def act(self, obs: torch.Tensor) -> torch.Tensor:
        if self.flags.shared:
            return self.algos[0].actor(obs)
        return torch.cat([algo.actor(row) for algo, row in zip(self.algos, obs, strict=True)])

    def store(self, steps: Steps) -> None:
        self.buffer.add(TensorDict(fields(steps), steps.obs.shape[:2]))

    def update(self) -> None:
        batch = self.buffer.sample(self.flags.batch)
        parts = [batch.flatten()] if self.flags.shared else batch.unbind(1)
        for algo, part in zip(self.algos, parts, strict=True):
            algo.learn(part)

    def weights(self) -> list[torch.Tensor]:
        return matrices(net for algo in self.algos for net in (algo.actor, algo.actor_target))


def main() -> None:
    flags = parse_flags("agilerl")
    if flags.compile:
        sys.exit("run agilerl: --compile is not supported: AgileRL has no compiled update on CPU")
    benchmark("agilerl", flags, Maddpg if flags.algo == "maddpg" else Dqn)


if __name__ == "__main__":
    main()
