"""A copy of a team's models that does not learn: the teacher, and the team that plays."""

from collections.abc import Iterable

from torch import Tensor

from rllib_ina.nn.model import Model, Models
from rllib_ina.nn.policy import Policy


class Champion:
    """It starts as a copy of the learner's `models` and `policies`."""

    def __init__(self, models: Models, policies: list[Policy]) -> None:
        self._learner = models, policies
        self.policies = [Policy(x.network, x.distribution, x.device) for x in policies]
        self.models = [
            {
                name: Model(model.network, {k: x.clone() for k, x in model.tensors.items()})
                for name, model in role.items()
                if name != "policy"
            }
            | {"policy": _model_on(own, role["policy"])}
            for role, own in zip(models, self.policies, strict=True)
        ]
        self.take_over(range(len(models)))
        for own, learner in zip(self.policies, policies, strict=True):  # exploring is the learner's
            own.online, own.tensors["online"] = learner.online, learner.tensors["online"]

    def take_over(self, roles: Iterable[int], rows: slice = slice(None)) -> None:
        """Become the learner as it now is, in these roles."""
        for r in roles:
            for own, learner in self._pairs(r):
                own[rows] = learner[rows]
            units = self._learner[1][r].tensors["obs_units"]
            self.policies[r].tensors["obs_units"][rows] = units[rows]

    def restore_learner(self, roles: Iterable[int]) -> None:
        """Put the learner back to this team, with the weights that it plays with."""
        for r in roles:
            for own, learner in self._pairs(r):
                learner.copy_(own)
            policy = self._learner[0][r]["policy"].tensors
            policy["online"].copy_(policy["average"])

    def _pairs(self, role: int) -> list[tuple[Tensor, Tensor]]:
        return [
            (self.models[role][name].tensors[kind], tensor)
            for name, model in self._learner[0][role].items()
            for kind, tensor in model.tensors.items()
        ]


def _model_on(policy: Policy, like: Model) -> Model:
    """A model like this one, which shares its tensors with `policy`."""
    tensors = {k: policy.tensors.get(k, x.clone()) for k, x in like.tensors.items()}
    return Model(like.network, tensors)
