"""The learning side of a team: it stores transitions, with advice, and runs updates on them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map, tree_map_only

from rllib_ina.data import normalizers as scaling
from rllib_ina.data.replay import AdviceReplayBuffer, TeamReplayBuffer, Transitions
from rllib_ina.inference.policy import RolePolicy
from rllib_ina.nn.features import look
from rllib_ina.nn.model import Model, Reduce, fresh_tensors
from rllib_ina.rules.dqn import QLearning
from rllib_ina.rules.maddpg import ActorCritic
from rllib_ina.rules.rule import Rule
from rllib_ina.spec.settings import Settings, value_at
from rllib_ina.spec.team import AgentId, Arrays, Team
from rllib_ina.train.update import Shortcuts, Update
from rllib_ina.transfer.advice import Fading, best_advice

RULES: dict[str, type[Rule]] = {"actor_critic": ActorCritic, "q_learning": QLearning}
STORED_BYTES = 16 << 20  # at a time, since advice on images takes many times their memory


@dataclass
class Progress:
    env_steps: int = 0
    updates: int = 0
    stage_steps: int = 0  # since the team last changed size
    stage_updates: int = 0
    owed: float = 0.0  # updates that the sampled steps have paid for
    has_resized: bool = False
    has_absences: bool = False


class Trainer:
    """`reduce` averages a tensor over the learners, of which this is number `rank`."""

    def __init__(
        self,
        team: Team,
        settings: Settings,
        replay: TeamReplayBuffer | None = None,
        *,
        seed: int = 0,
        frozen: frozenset[AgentId] = frozenset(),
        backend: str | None = None,
        reduce: Reduce | None = None,
        rank: int = 0,
    ) -> None:
        self.team, self.settings, self.backend, self.rank = team, settings, backend, rank
        self.replay = AdviceReplayBuffer(team) if replay is None else replay
        self.device = device = self.replay.device
        self.rule = RULES[settings.rule](team, settings, reduce)
        self.progress = Progress()
        self.seed = seed
        self.policies = [RolePolicy(role, settings.architecture, device) for role in team.roles]
        generator = torch.Generator().manual_seed(seed + team.size)
        self.nets = [self._fresh_nets(r, generator) for r in range(len(team.roles))]
        self.standardisers = [
            scaling.Standardiser(role.blocks, settings, device) for role in team.roles
        ]
        self.rewards = [torch.zeros(3, 2, dtype=torch.float64, device=device) for _ in team.roles]
        self.learns = [
            torch.tensor(
                [[a not in frozen] for a in role.agents[: p.network.copies]], device=device
            )
            for role, p in zip(team.roles, self.policies, strict=True)
        ]
        self.students: list[list[int]] = [[] for _ in team.roles]  # seats, where teachers remain
        self.teachers = self.nets  # or a frozen copy of them
        self.fading = Fading()
        self._update: Update | None = None

    def store(self, columns: list[Arrays], returns: Sequence[float] = ()) -> None:
        """Add transitions, which pay for the updates that `learn` makes, and episodes' returns."""
        progress, count = self.progress, len(columns[0]["reward"])
        progress.has_absences = progress.has_absences or not all(
            role["present"].all() and role["next_present"].all() for role in columns
        )
        advises = self.settings.advice_weight and any(self.students)
        at_once = max(1, STORED_BYTES // self.replay.row_bytes)
        for start in range(0, count, at_once):
            part = slice(start, start + at_once)
            rows = [
                {name: torch.tensor(x[part], device=self.device) for name, x in role.items()}
                for role in columns
            ]
            if self.settings.normalize or self.settings.team_values == "auto":
                self._measure(rows)
            if advises:
                self._advise(rows)
            self.replay.add(rows)
        if advises:
            self.fading.record(returns, self.warming_up)
        progress.env_steps += count
        progress.stage_steps += count
        ready = progress.stage_steps - self.settings.num_steps_sampled_before_learning_starts
        progress.owed += min(count, max(ready, 0)) * self.settings.updates_per_step

    def learn(self) -> list[dict[str, Tensor]]:
        """Make the updates that are owed. Returns the last one's report for each role, if any."""
        progress, settings = self.progress, self.settings
        if not (updates := int(progress.owed + 1e-9)):
            return []
        update = self._prepare()
        step_sizes = self._step_sizes(updates)
        # Draws depend on the update count alone, so a resumed run repeats them.
        generator = torch.Generator(self.device)
        generator.manual_seed(hash((self.seed, self.rank, progress.updates)) % 2**63)
        period = settings.target_network_update_freq * settings.updates_per_step
        for index in range(updates):
            packed = self.replay.sample(settings.train_batch_size_per_learner, generator)
            sizes = [{name: steps[index] for name, steps in role.items()} for role in step_sizes]
            reports = update(packed, sizes, self._gumbel(generator))
            progress.updates += 1
            if period and progress.updates // period > (progress.updates - 1) // period:
                for net in (net for role in self.nets for net in role.values()):
                    net.follow()
        if settings.advice_half_life and any(self.students) and not self.warming_up:
            self.fading.advance(updates / settings.advice_half_life)
        progress.owed -= updates
        progress.stage_updates += updates
        return [self._settle(r, report, updates) for r, report in enumerate(reports)]

    @property
    def advice_weight(self) -> float:
        """β as it stands now."""
        return self.settings.advice_weight * self.fading.share

    @property
    def warming_up(self) -> bool:
        """Whether the policies have yet to learn in this stage."""
        warmup = self.settings.critic_warmup if "critic" in self.nets[0] else 0
        return self.progress.stage_updates < max(1, warmup)

    def freeze_teachers(self) -> None:
        """Let the networks as they now are give the advice, whatever they learn later."""
        self.teachers = [
            {
                name: Model(net.network, self.settings, tree_map(torch.clone, net.tensors))
                for name, net in role.items()
            }
            for role in self.nets
        ]

    def refresh(self) -> None:
        """Call after changing the statistics or students by hand."""
        for policy, standardiser in zip(self.policies, self.standardisers, strict=True):
            policy.tensors["standard"].copy_(standardiser.standard())
        self._update = None

    def get_state(self) -> dict[str, Any]:
        """Everything but replay, as plain data."""
        tensors = tree_map_only(Tensor, lambda x: x.cpu().numpy().copy(), self._tensors())
        clocks = {"progress": asdict(self.progress), "fading": asdict(self.fading)}
        return {"tensors": tensors, "students": self.students, **clocks}

    def set_state(self, state: dict[str, Any]) -> None:
        self.progress, self.students = Progress(**state["progress"]), state["students"]
        self.fading, self.teachers = Fading(**state["fading"]), self.nets
        if state["tensors"]["teachers"]:
            self.freeze_teachers()
        tree_map(lambda own, x: own.copy_(torch.tensor(x)), self._tensors(), state["tensors"])
        self.refresh()

    def _tensors(self) -> dict[str, Any]:
        teachers = [] if self.teachers is self.nets else self.teachers
        return {
            "nets": [{name: net.tensors for name, net in role.items()} for role in self.nets],
            "teachers": [{name: net.tensors for name, net in role.items()} for role in teachers],
            "features": [standardiser.tensors for standardiser in self.standardisers],
            "rewards": self.rewards,
        }

    def _fresh_nets(self, role: int, generator: torch.Generator) -> dict[str, Model]:
        nets = {}
        for name, network in self.rule.networks(role).items():
            tensors = {k: x.to(self.device) for k, x in fresh_tensors(network, generator).items()}
            if name == "policy":  # the policy acts on the very tensors that learn
                for kind in ("average", "online"):
                    tensors[kind] = self.policies[role].tensors[kind].copy_(tensors["online"])
            nets[name] = Model(network, self.settings, tensors)
        return nets

    def _measure(self, rows: Transitions) -> None:
        for r, role in enumerate(rows):
            had_rewards = bool(scaling.reward_unit(self.rewards[r]))
            scaling.measure_rewards(self.rewards[r], role["reward"], role["present"])
            if not self.settings.normalize:
                continue
            if not had_rewards and (unit := scaling.reward_unit(self.rewards[r], of_mean=1.0)):
                self.nets[r][self.rule.value_network].tensors["value_scale"].copy_(unit)
            # New statistics would change what a frozen agent does.
            if self.learns[r].all() or not self.progress.updates:
                self.standardisers[r].observe(role["obs"], role["present"])
                self.policies[r].tensors["standard"].copy_(self.standardisers[r].standard())

    def _advise(self, rows: Transitions) -> None:
        by_agent = [{name: x.transpose(0, 1) for name, x in role.items()} for role in rows]
        sights = [
            look(policy.role, self.settings, seen, policy.tensors["standard"])
            for policy, seen in zip(self.policies, by_agent, strict=True)
        ]
        actions = [role["action"] for role in by_agent]
        for r, students in enumerate(self.students):
            if students:
                copies = range(self.policies[r].network.copies)
                teachers = [copy for copy in copies if copy not in students] or [0]
                action, value = best_advice(self.rule, self.teachers, r, teachers, sights, actions)
                rows[r]["advised_action"] = action.transpose(0, 1)
                rows[r]["advised_value"] = value.transpose(0, 1)

    def _prepare(self) -> Update:
        empty_sets = [  # statistics that have stopped cannot tell
            standardiser.empty_sets() if self.settings.normalize and learns.all() else set()
            for standardiser, learns in zip(self.standardisers, self.learns, strict=True)
        ]
        skipped = Shortcuts(not self.progress.has_absences, empty_sets)
        if self._update is None or self._update.skipped != skipped:
            shared = [
                {
                    "standard": p.tensors["standard"],
                    "shares_rewards": torch.zeros((), device=self.device),
                }
                for p in self.policies
            ]
            for role, own, students in zip(self.team.roles, shared, self.students, strict=True):
                if students and self.settings.advice_weight:
                    own["advice_weight"] = torch.zeros(len(role.agents), 1, 1, device=self.device)
            self._update = Update(self.rule, self.nets, shared, self.replay, skipped, self.backend)
        for r, own in enumerate(self._update.shared):
            own["shares_rewards"].copy_(scaling.shares_rewards(self.rewards[r]))
            if "advice_weight" in own:
                own["advice_weight"][self.students[r]] = self.advice_weight
        return self._update

    def _step_sizes(self, updates: int) -> list[dict[str, tuple[Tensor, ...]]]:
        """Adam's step for each network and update. After a resize, critics first learn alone."""
        progress = self.progress
        rates: dict[str, Any] = {
            name: value_at(rate, progress.env_steps)
            for name, rate in self.rule.learning_rates().items()
        }
        if progress.has_resized and "critic" in rates:
            clock = torch.arange(updates, device=self.device) + progress.stage_updates
            rates["policy"] *= (clock >= self.settings.critic_warmup)[:, None, None]
        return [
            {
                name: net.step_sizes(rates[name] * learns, updates).unbind()
                for name, net in nets.items()
            }
            for nets, learns in zip(self.nets, self.learns, strict=True)
        ]

    def _gumbel(self, generator: torch.Generator) -> dict[int, Tensor]:
        batch = self.settings.train_batch_size_per_learner
        return {
            r: -torch.empty(len(role.agents), batch, 2 * role.actions.width, device=self.device)
            .exponential_(generator=generator)
            .log()
            for r, role in enumerate(self.team.roles)
            if role.actions.choices and self.settings.rule == "actor_critic"
        }

    def _settle(self, role: int, report: dict[str, Tensor], updates: int) -> dict[str, Tensor]:
        """Move the slow averages after a run of updates, and put its report in return units."""
        policy, values = self.nets[role]["policy"].tensors, self.nets[role][self.rule.value_network]
        present = report.pop("present", torch.ones_like(report["q"]))
        in_returns = {name: values.to_returns(x) for name, x in report.items()}
        # A young network changes fast, so its average covers only the last tenth of its life.
        rate = (10 / policy["age"]).clamp(self.settings.policy_averaging, 1)
        policy["average"].lerp_(
            policy["online"], ((1 - (1 - rate) ** updates) * self.learns[role]).float()
        )
        if self.settings.normalize:
            floor = scaling.reward_unit(self.rewards[role])
            rate = (1 - (1 - scaling.VALUE_RATE) ** updates) * self.learns[role][..., None]
            scaling.track_values(values, report["target"], present, floor, rate, self.rule.reduce)
        return in_returns | {"present": present}
