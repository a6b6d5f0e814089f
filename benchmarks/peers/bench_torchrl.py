"""TorchRL: MultiAgentMLP with DDPGLoss or DQNLoss, fed from its own ReplayBuffer."""

import torch
from common import CAPACITY, GAMMA, HIDDEN, LR, N_ACTIONS, TAU, Flags, Steps, benchmark, parse_flags
from tensordict import TensorDict
from tensordict.nn import TensorDictModule, TensorDictParams, TensorDictSequential
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.modules import MultiAgentMLP, QValueModule
from torchrl.objectives import DDPGLoss, DQNLoss, SoftUpdate


class TraceableSoftUpdate(SoftUpdate):
    """SoftUpdate without `.data`, which would split the compiled graph."""

    @torch.no_grad()
    def _step(self, p_source: TensorDict, p_target: TensorDict) -> None:
        p_target.lerp_(p_source, 1 - self.eps)


def mlp(flags: Flags, inputs: int, outputs: int, *, centralized: bool = False) -> MultiAgentMLP:
    return MultiAgentMLP(
        n_agent_inputs=inputs,
        n_agent_outputs=outputs,
        n_agents=flags.agents,
        centralized=centralized,
        share_params=flags.shared,
        num_cells=HIDDEN,
        activation_class=torch.nn.ReLU,
    )


class TorchRl:
    def __init__(self, flags: Flags, obs_size: int) -> None:
        self.flags = flags
        self.act: torch.nn.Module = mlp(flags, obs_size, N_ACTIONS)
        self.loss: DDPGLoss | DQNLoss
        if flags.algo == "maddpg":
            self.act = torch.nn.Sequential(self.act, torch.nn.Tanh())
            critic = mlp(flags, obs_size + N_ACTIONS, 1, centralized=True)
            self.loss = DDPGLoss(
                TensorDictModule(self.act, ["obs"], ["action"]),
                TensorDictModule(critic, ["obs", "action"], ["state_action_value"]),
                delay_actor=True,
                use_prioritized_weights=False,
            )
        else:
            self.loss = DQNLoss(
                TensorDictSequential(
                    TensorDictModule(self.act, ["obs"], ["action_value"]),
                    QValueModule(action_space="categorical"),
                ),
                action_space="categorical",
                double_dqn=True,
                use_prioritized_weights=False,
            )
        self.loss.make_value_estimator(gamma=GAMMA)
        self.targets = TraceableSoftUpdate(self.loss, tau=TAU)
        # Fused Adam is the fastest in eager mode; the compiler fuses the foreach one.
        self.optimizer = torch.optim.Adam(
            self.loss.parameters(), lr=LR, fused=not flags.compile, foreach=flags.compile
        )
        # One packed tensor samples faster than a TensorDict of five.
        self.buffer = ReplayBuffer(storage=LazyTensorStorage(CAPACITY), batch_size=flags.batch)
        self.widths = [obs_size, N_ACTIONS if flags.algo == "maddpg" else 1, 1, obs_size, 1]
        self.learn = self.learn_from
        if flags.compile:
            torch._dynamo.config.trace_autograd_ops = True  # keeps backward() in the graph
            # Double DQNLoss reads `params.data`, which cannot be traced; detach() is equivalent.
            TensorDictParams.data = property(lambda params: params.detach())
            options = {"cpp_wrapper": True}
            self.learn = torch.compile(self.learn, dynamic=False, options=options)
            self.act = torch.compile(self.act, dynamic=False, options=options)

    def store(self, steps: Steps) -> None:
        self.buffer.extend(torch.cat(steps, dim=-1))

    def update(self) -> None:
        self.learn(self.buffer.sample())

    def learn_from(self, packed: torch.Tensor) -> None:
        obs, action, reward, next_obs, terminated = packed.split(self.widths, dim=-1)
        done = terminated.bool()
        after = {"obs": next_obs, "reward": reward, "done": done, "terminated": done}
        if self.flags.algo == "dqn":
            action = action.squeeze(-1).long()
        batch = TensorDict({"obs": obs, "action": action, "next": after}, [self.flags.batch])
        if self.flags.algo == "maddpg":
            # The actor loss detaches the critic, so one backward pass serves both.
            loss = self.loss.loss_value(batch)[0] + self.loss.loss_actor(batch)[0]
        else:
            loss = self.loss(batch)["loss"]
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.targets.step()

    def weights(self) -> list[torch.Tensor]:
        found = [v for k, v in self.loss.state_dict().items() if k.endswith("weight")]
        return found if self.flags.shared else [w for stacked in found for w in stacked]


if __name__ == "__main__":
    benchmark("torchrl", parse_flags("torchrl"), TorchRl)
