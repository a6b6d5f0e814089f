"""Networks as functions of stacked weights. Tensors are [agents, batch, numbers]."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from rllib_ina.nn.encoder import Encoder
from rllib_ina.nn.features import Features
from rllib_ina.nn.options import EntityOptions
from rllib_ina.nn.recurrence import READ, memory_layers, remember
from rllib_ina.nn.stack import Labels, Layer, Layers, Weights, linear, units
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.team import AgentId, Role

IDENTITY = "identity"
OUTPUT = "output"
AGENT_BIAS = "identity/output"


class Network:
    """What all networks share: a trunk of hidden layers, and one copy for each agent or role."""

    __call__: Callable[..., Tensor]

    def __init__(self, role: Role, architecture: Architecture) -> None:
        self.role, self.architecture = role, architecture
        self.hiddens = architecture.fcnet_hiddens
        self.normed = architecture.fcnet_use_layernorm
        self.shared = architecture.sharing == "policy"
        self.copies = 1 if self.shared else len(role.agents)
        self.layers: Layers = {}

    def layers_for(self, agent: AgentId) -> Layers:
        """The layers as one agent's own copy names their inputs."""
        return self.layers

    def _trunk(self, inputs: Labels, outputs: Labels, gain: float = 0.1) -> Layers:
        layers = {}
        for depth, width in enumerate(self.hiddens):
            layers[f"hidden/{depth}"], inputs = Layer(inputs, units(width)), units(width)
        layers[OUTPUT] = Layer(inputs, outputs, gain)
        if self.shared:  # a learned bias for each agent lets like agents act differently
            agents = dict.fromkeys(self.role.agents, 1)
            layers[IDENTITY] = Layer(agents, units(self.hiddens[0]), 0.05 * len(agents) ** 0.5)
        return layers

    def _identify(self, w: Weights, x: Tensor) -> Tensor:
        return x + w[IDENTITY][0].transpose(0, 1) if self.shared else x

    def _activate(self, x: Tensor) -> Tensor:
        x = functional.layer_norm(x, x.shape[-1:]) if self.normed else x
        return getattr(functional, self.architecture.fcnet_activation)(x)

    def _finish(self, w: Weights, x: Tensor, done: int = 1) -> Tensor:
        return linear(self._last_hidden(w, x, done), w[OUTPUT])

    def _last_hidden(self, w: Weights, x: Tensor, done: int = 1) -> Tensor:
        """Run the rest of the hidden layers on the output of the first `done`."""
        for depth in range(done, len(self.hiddens)):
            x = linear(self._activate(x), w[f"hidden/{depth}"])
        return self._activate(x)


class PolicyNetwork(Network):
    """One number for each action: an actor's output before `tanh`, its logits, or Q-values.

    `extra` are a rule's own parameters. They come last in a row, and playing does not need them.
    """

    def __init__(self, role: Role, architecture: Architecture, extra: Layers | None = None) -> None:
        super().__init__(role, architecture)
        self.encode = Encoder(role, architecture)
        self.options = options = EntityOptions.of(role, architecture)
        outputs: Labels = options.outputs if options else {"action": role.actions.width}
        trunk = self._trunk(self.encode.outputs, outputs)
        trunk |= options.layers(self.hiddens[-1]) if options else {}
        if self.shared and architecture.agent_bias:
            trunk[AGENT_BIAS] = Layer(trunk[IDENTITY].inputs, trunk[OUTPUT].outputs, gain=0)
        trunk |= memory_layers(self.hiddens[0]) if architecture.memory else {}
        self.layers = self.encode.layers | trunk | (extra or {})

    def __call__(self, w: Weights, features: Features) -> Tensor:
        return self.step(w, features)[0]

    def step(self, w: Weights, features: Features) -> tuple[Tensor, Tensor | None]:
        """The output, and the state after it."""
        x, state = self._identify(w, linear(self.encode(w, features), w["hidden/0"])), None
        if self.architecture.memory:
            state = remember(w, self._activate(x), features)
            x = x + linear(state, w[READ])
        output = linear(hidden := self._last_hidden(w, x), w[OUTPUT])
        if AGENT_BIAS in w:
            output = output + w[AGENT_BIAS][0].transpose(0, 1)
        return self.options.scores(w, features, hidden, output) if self.options else output, state
