"""Networks as functions of stacked weights. Tensors are [agents, batch, numbers]."""

from collections.abc import Callable, Hashable

from torch import Tensor
from torch.nn.functional import layer_norm

from rllib_ina.nn.encoder import Encoder
from rllib_ina.nn.features import Features
from rllib_ina.nn.stack import Layer, Layers, Weights, linear
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.team import AgentId, Role

IDENTITY = "identity"
OUTPUT = "output"


class Network:
    """What all networks share: a trunk of hidden layers, and one copy for each agent or role."""

    __call__: Callable[..., Tensor]

    def __init__(self, role: Role, architecture: Architecture) -> None:
        self.role = role
        self.hiddens = architecture.fcnet_hiddens
        self.normed = architecture.fcnet_use_layernorm
        self.shared = architecture.sharing == "policy"
        self.copies = 1 if self.shared else len(role.agents)
        self.layers: Layers = {}

    def layers_for(self, agent: AgentId) -> Layers:
        """The layers as one agent's own copy names their inputs."""
        return self.layers

    def _trunk(self, inputs: dict[Hashable, int], outputs: int) -> Layers:
        layers = {}
        for depth, width in enumerate(self.hiddens):
            layers[f"hidden/{depth}"], inputs = Layer(inputs, width), {0: width}
        layers[OUTPUT] = Layer(inputs, outputs, gain=0.1)
        if self.shared:  # a learned bias for each agent lets like agents act differently
            agents = dict.fromkeys(self.role.agents, 1)
            layers[IDENTITY] = Layer(agents, self.hiddens[0], gain=0.05 * len(agents) ** 0.5)
        return layers

    def _identify(self, w: Weights, x: Tensor) -> Tensor:
        return x + w[IDENTITY][0].transpose(0, 1) if self.shared else x

    def _activate(self, x: Tensor) -> Tensor:
        return (layer_norm(x, x.shape[-1:]) if self.normed else x).relu()

    def _finish(self, w: Weights, x: Tensor, done: int = 1) -> Tensor:
        """Run the rest of the trunk on the output of its first `done` layers."""
        for depth in range(done, len(self.hiddens)):
            x = linear(self._activate(x), w[f"hidden/{depth}"])
        return linear(self._activate(x), w[OUTPUT])


class PolicyNetwork(Network):
    """One number for each action: an actor's output before `tanh`, its logits, or Q-values."""

    def __init__(self, role: Role, architecture: Architecture) -> None:
        super().__init__(role, architecture)
        self.encode = Encoder(role, architecture)
        self.layers = self.encode.layers | self._trunk(self.encode.outputs, role.actions.width)
        if architecture.team_values == "auto":
            self.layers["stake"] = Layer({}, 1, gain=0)

    def __call__(self, w: Weights, sight: Features) -> Tensor:
        return self._finish(w, self._identify(w, linear(self.encode(w, sight), w["hidden/0"])))
