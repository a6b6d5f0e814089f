"""The learning side of a team: it stores rollouts, and runs a rule's updates on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
import tree
from torch import Tensor

from rllib_ina.data.buffer import Transitions
from rllib_ina.data.delays import Delays
from rllib_ina.data.memory import in_sequences
from rllib_ina.data.normalizers import Normalizer, track_values
from rllib_ina.data.returns import Horizon
from rllib_ina.data.rollout import OBSERVED, Rollout
from rllib_ina.data.trials import Trials
from rllib_ina.guard.judge import Verdict
from rllib_ina.nn.features import Features, preprocess
from rllib_ina.nn.model import Model, Reduce, fresh_tensors
from rllib_ina.nn.networks import Network
from rllib_ina.nn.policy import Policy
from rllib_ina.rules.rule import Progress, Rule
from rllib_ina.spec.sizes import numbers
from rllib_ina.spec.team import AgentId, Arrays
from rllib_ina.train.optimizer import Adam
from rllib_ina.train.update import ByRole, Shortcuts, Update
from rllib_ina.transfer.inheritance import adopt_policy
from rllib_ina.transfer.transfer import Transfer

CHUNK_BYTES = 16 << 20  # of rows at a time, since a network's pass takes many times their memory


def make_policies(rule: Rule, device: str = "cpu") -> list[Policy]:
    roles = rule.team.roles
    return [Policy(rule.policy_network(role), rule.distribution(role), device) for role in roles]


class Trainer:
    """`backend` compiles the update, and `reduce` averages a tensor over the learners."""

    def __init__(
        self,
        rule: Rule,
        *,
        device: str = "cpu",
        seed: int = 0,
        frozen: frozenset[AgentId] = frozenset(),
        backend: str | None = None,
        reduce: Reduce | None = None,
    ) -> None:
        self.rule, self.team, self.settings = rule, rule.team, rule.settings
        self.device, self.seed, self.backend = device, seed, backend
        sets = {block.name for role in self.team.observers for block in role.blocks if block.count}
        self.progress, self.buffer = Progress(full_sets=tuple(sorted(sets))), rule.buffer(device)
        self.optimizer = Adam(self.settings.adam_betas, self.settings.grad_clip, reduce)
        self.policies = make_policies(rule, device)
        generator = torch.Generator().manual_seed(seed + sum(numbers(self.team.size)))
        self.models = [self._fresh_models(r, generator) for r in range(len(self.policies))]
        self.learns = [
            torch.tensor([[a not in frozen] for a in p.role.agents[: p.network.copies]]).to(device)
            for p in self.policies
        ]
        obs_units = [policy.tensors["obs_units"] for policy in self.policies]
        if state := self.team.state:
            obs_units.append(torch.zeros(1, 2, state.width, device=device))
        self.normalizers = [
            Normalizer(role, self.settings, units, rule.MAX_BLOCK_VARIANCE)
            for role, units in zip(self.team.observers, obs_units, strict=True)
        ]
        self.transfer = Transfer(rule, self.models, self.policies, self.normalizers)
        self.trials, self.delays = Trials(self.team, self.settings.greedy_share), Delays()
        self.metrics: ByRole = []  # of the last update, with who was "alive" in it
        self._update: Update | None = None

    @property
    def horizon(self) -> Horizon:
        return self.rule.horizon(self.delays.steps)

    @property
    def playing(self) -> list[Policy]:
        """The team that is scored, saved and deployed. `policies` are those that learn."""
        return self.transfer.champion.policies if self.transfer.guarded else self.policies

    @property
    def warming_up(self) -> bool:
        """Whether the policies have yet to learn in this stage."""
        return self.progress.stage_updates < max(1, self.rule.warmup(self.progress))

    def store(self, rollout: Rollout) -> None:
        """Add a rollout, which pays for the updates that `learn` makes."""
        progress = self.progress
        self._note_gaps(rollout)
        self._choose_temperatures(rollout)
        transitions = self.rule.transitions(rollout, self.horizon, self._estimate)
        if self.settings.memory:
            transitions = in_sequences(transitions, rollout)
        for rows in self._chunks(transitions):
            self._measure(rows)
            if self.transfer.advises:
                self.transfer.advise(rows, self.features(rows))
            self.buffer.add(rows)
        self.delays.record(self.team, rollout)
        progress.env_steps += rollout.steps
        progress.stage_steps += rollout.steps
        progress.new_steps += rollout.steps

    def learn(self) -> None:
        """Make the updates that the stored steps have paid for."""
        progress = self.progress
        progress.owed += self.rule.updates_earned(self.buffer, progress)
        progress.new_steps = 0
        if not (count := int(progress.owed + 1e-9)):
            return
        update, step_sizes = self._prepare(), self._step_sizes(count)
        # Draws depend on the update count alone, so a resumed run repeats them.
        generator = torch.Generator(self.device)
        generator.manual_seed(hash((self.seed, self.rule.rank, progress.updates)) % 2**63)
        updates = range(progress.updates, progress.updates + count)
        for index, draw in enumerate(self.rule.draws(self.buffer, updates, generator)):
            sizes = [{name: steps[index] for name, steps in role.items()} for role in step_sizes]
            reports = update(draw, sizes)
        half_life = self.rule.fitted("advice_half_life", progress)
        if half_life and any(self.transfer.students) and not self.warming_up:
            self.transfer.half_lives += count / half_life
        progress.owed -= count
        progress.updates += count
        progress.stage_updates += count
        self.metrics = [self._settle(r, report, count) for r, report in enumerate(reports)]
        if self.transfer.guarded:  # the environment must never get such a learner's actions
            weights = ([model.tensors["online"] for model in role.values()] for role in self.models)
            broken = [
                r for r, own in enumerate(weights) if not all(x.isfinite().all() for x in own)
            ]
            self.follow(Verdict(collapsed=broken))

    def follow(self, verdict: Verdict) -> None:
        """Act on a match between the learner and the team that plays."""
        self.progress.env_steps += verdict.steps
        self.progress.stage_steps += verdict.steps
        self.transfer.champion.take_over(verdict.winners)
        if verdict.collapsed:
            self.transfer.champion.restore_learner(verdict.collapsed)
            self.transfer.half_lives = 0.0

    def features(self, rows: Transitions) -> list[Features]:
        """What the networks read of each observer's rows."""
        by_agent = ({k: x[k].transpose(0, 1) for k in OBSERVED if k in x} for x in rows)
        return [
            preprocess(role, self.settings, columns, own.obs_units)
            for role, columns, own in zip(
                self.team.observers, by_agent, self.normalizers, strict=True
            )
        ]

    def inherit(self, old: Trainer, returns: Mapping[AgentId, float]) -> None:
        """Take on all that the trainer of a team of another size knows. The buffer stays empty."""
        fresh: dict[str, Any] = {"stage_steps": 0, "stage_updates": 0, "new_steps": 0, "owed": 0}
        fresh |= {"full_sets": self.progress.full_sets, "stage_end": 0, "is_one_stage": False}
        fresh["stage_length"] = old.progress.stage_steps or old.progress.stage_length
        self.progress = replace(old.progress, **fresh, has_inherited=True)
        self.delays = deepcopy(old.delays)
        self.transfer.inherit(old.transfer, returns)
        for models, learns in zip(self.models, self.learns, strict=True):
            if learns.all():
                self.rule.after_growth(models)
        self._update = None

    def adopt(self, role: int, row: int, source: Network, arrays: Arrays) -> None:
        """Make one copy of a role's policy play as one row of weights does in `source`."""
        model, learns = self.models[role]["policy"], bool(self.learns[role][row])
        before = model.tensors["online"][row].clone()
        tensors = {name: torch.tensor(x, device=self.device) for name, x in arrays.items()}
        adopt_policy(model, self.normalizers[role], row, source, tensors, learns)
        if learns and not torch.equal(before, model.tensors["online"][row]):
            self.progress.has_inherited = True
        if self.transfer.guarded:
            self.transfer.champion.take_over([role], slice(row, row + 1))

    def get_state(self) -> dict[str, Any]:
        """Everything but the buffer, as plain data."""
        state = self._tensors() | {"transfer": self.transfer.get_state()}
        state = tree.map_structure(lambda x: _to_numpy(x) if torch.is_tensor(x) else x, state)
        counts = {"progress": asdict(self.progress), "delays": asdict(self.delays)}
        return state | counts | {"trials": self.trials.sums.copy()}

    def set_state(self, state: dict[str, Any]) -> None:
        state = tree.map_structure(lambda x: torch.tensor(x) if np.ndim(x) else x, state)
        own = self._tensors()
        tree.map_structure(Tensor.copy_, own, {name: state[name] for name in own})
        self.delays = Delays.from_state(state["delays"])
        self.trials.sums[...] = state["trials"].numpy()
        for normalizer in self.normalizers:
            normalizer.refresh()
        self.transfer.set_state(state["transfer"])
        self.progress, self.metrics, self._update = Progress(**state["progress"]), [], None

    def _tensors(self) -> dict[str, Any]:
        return {
            "models": [{name: m.tensors for name, m in role.items()} for role in self.models],
            "normalizers": [normalizer.tensors for normalizer in self.normalizers],
        }

    def _fresh_models(self, role: int, generator: torch.Generator) -> dict[str, Model]:
        models = {}
        for name, network in self.rule.networks(role).items():
            fresh = fresh_tensors(network, generator, self.rule.HAS_TARGETS)
            tensors = {kind: x.to(self.device) for kind, x in fresh.items()}
            if name == "policy":  # the policy acts on the very tensors that learn
                acting = self.policies[role].tensors
                tensors |= {"average": tensors["online"], "temperature": acting["temperature"]}
                tensors |= {k: acting[k].copy_(x) for k, x in tensors.items() if k in acting}
            models[name] = Model(network, tensors)
        return models

    def _chunks(self, rows: list[Arrays]) -> Iterator[Transitions]:
        at_once = max(1, CHUNK_BYTES // self.buffer.row_bytes)
        for start in range(0, max(1, len(rows[0]["obs"])), at_once):
            part = slice(start, start + at_once)
            yield [
                {name: torch.tensor(x[part], device=self.device) for name, x in role.items()}
                for role in rows
            ]

    def _estimate(self, function: Callable, rows: list[Arrays]) -> list[np.ndarray]:
        observed = [{name: role[name] for name in OBSERVED if name in role} for role in rows]
        parts = [function(self.models, self.features(chunk)) for chunk in self._chunks(observed)]
        return [_to_numpy(torch.cat(own, 1).transpose(0, 1)) for own in zip(*parts, strict=True)]

    def _note_gaps(self, rollout: Rollout) -> None:
        """An update skips the masks of absent agents and of padding until there have been some."""
        progress = self.progress
        for role, columns in zip(self.team.observers, rollout.columns, strict=True):
            for when in ("", "next_"):
                obs, alive = columns[f"{when}obs"], columns[f"{when}alive"][..., 0] > 0
                if not alive.all():
                    progress.has_absences, obs = True, obs[alive]
                padded = {*role.padded_sets(obs, progress.full_sets)}
                progress.full_sets = tuple(x for x in progress.full_sets if x not in padded)

    def _choose_temperatures(self, rollout: Rollout) -> None:
        self.trials.record(rollout)
        for r, (policy, learns) in enumerate(zip(self.policies, self.learns, strict=True)):
            if (draws := self.trials.verdict(r)) is not None:
                policy.tensors["temperature"][learns] = draws * policy.distribution.temperature

    def _measure(self, rows: Transitions) -> None:
        for models, normalizer, role in zip(self.models, self.normalizers, rows, strict=False):
            had_rewards = bool(normalizer.reward_unit())
            normalizer.observe_rewards(role["reward"], role["alive"])
            if self.settings.normalize and not had_rewards and (unit := normalizer.reward_unit(1)):
                for name in self.rule.VALUE_NETWORKS:  # adopted weights bring their own units
                    scale = models[name].tensors["value_scale"]
                    scale.copy_(torch.where(scale == 1, unit, scale))
        for index, (normalizer, columns) in enumerate(zip(self.normalizers, rows, strict=True)):
            if self._follows_statistics(index) or (
                self.settings.normalize and not self.progress.updates
            ):
                normalizer.observe(columns["obs"], columns["alive"])

    def _follows_statistics(self, observer: int) -> bool:
        """New statistics would change what a frozen agent does."""
        learns = self.learns[observer : observer + 1]
        return self.settings.normalize and all(role.all() for role in learns)

    def _prepare(self) -> Update:
        empty_sets = [  # statistics that have stopped cannot tell
            normalizer.empty_sets() if self._follows_statistics(index) else set()
            for index, normalizer in enumerate(self.normalizers)
        ]
        skipped = Shortcuts(not self.progress.has_absences, empty_sets, self.progress.full_sets)
        constants = [{"obs_units": normalizer.obs_units} for normalizer in self.normalizers]
        coefficients = self.rule.coefficients(self.progress.env_steps) | {
            "gamma": float(self.horizon.gamma)
        }
        for r, (own, students) in enumerate(zip(constants, self.transfer.students, strict=False)):
            own |= {k: torch.tensor(x, device=self.device) for k, x in coefficients.items()}
            own["shares_rewards"] = self.normalizers[r].shares_rewards().float()
            if students and self.transfer.advises:
                own["advice_weight"] = own["obs_units"].new_zeros(
                    len(self.team.roles[r].agents), 1, 1
                )
                own["advice_weight"][students] = self.transfer.weight
        if self._update is None or self._update.skipped != skipped:
            parts = self.rule, self.models, self.optimizer, constants, self.buffer
            self._update = Update(*parts, skipped, self.backend)
        for held, own in zip(self._update.constants, constants, strict=True):
            for name, tensor in own.items():
                held[name].copy_(tensor)
        return self._update

    def _step_sizes(self, count: int) -> list[dict[str, Sequence[Tensor]]]:
        """Adam's step for each network and update. Inherited policies wait for their critics."""
        progress, clock = self.progress, torch.arange(count, device=self.device)[:, None, None]
        rates = self.rule.learning_rates(progress.for_schedules, clock + progress.updates)
        if progress.has_inherited and (warmup := self.rule.warmup(progress)):
            rates["policy"] *= clock + progress.stage_updates >= warmup
        return [
            {
                name: self.optimizer.step_sizes(model, rates[name] * learns, count).unbind()
                for name, model in models.items()
            }
            for models, learns in zip(self.models, self.learns, strict=True)
        ]

    def _settle(self, role: int, report: dict[str, Tensor], count: int) -> dict[str, Tensor]:
        """Move the slow averages after `count` updates, and return the last one's metrics."""
        policy, learns = self.models[role]["policy"].tensors, self.learns[role]
        values = [self.models[role][name] for name in self.rule.VALUE_NETWORKS]
        alive = report.pop("alive", torch.ones_like(report["target"]))
        metrics = self.rule.metrics(report, values[0].to_returns)
        # A young network changes fast, so its average covers only the last tenth of its life.
        rate = (10 / policy["age"]).clamp(self.settings.policy_averaging, 1)
        policy["average"].lerp_(policy["online"], ((1 - (1 - rate) ** count) * learns).float())
        for model in values if self.settings.normalize else ():
            floor = self.normalizers[role].reward_unit()
            rate = (1 - (1 - self.rule.VALUE_RATE) ** count) * learns[..., None]
            track_values(model, report["target"], alive, floor, rate, self.optimizer.reduce)
        return metrics | {"alive": alive}


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy().copy()
