import json
from argparse import ArgumentTypeError

import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cli.tiny import run, same_weights
from rllib_ina import load_team
from rllib_ina.cli import values
from rllib_ina.cli.display import Terminal
from rllib_ina.cli.main import main
from rllib_ina.experiment import RunFolder
from rllib_ina.spec.limits import MAX_SEED

SMALL = "--set num_steps_sampled_before_learning_starts=400 --set fcnet_hiddens=[8,8] --episodes 20"
TRAIN = f"train ina/box_pushing-v0 --seed 0 {SMALL}"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("a run [1]")
    assert run(f"{TRAIN} --team 2,4 --steps 800,1.2k --evals 2 --eval-episodes 5 --out", out) == 0
    return out


def test_a_run_leaves_checkpoints_logs_and_a_picture(trained):
    teams = [load_team(trained / f"team_{size}") for size in (2, 4)]
    assert [(len(team.agent_ids), team.env_steps) for team in teams] == [(2, 800), (4, 2000)]
    scores = [
        (row["env_steps"], row["size"], row["final"]) for row in RunFolder(trained).rows("scores")
    ]
    assert scores[2:5] == [(800, 2, False), (800, 2, True), (800, 4, False)]
    events = EventAccumulator(str(trained)).Reload().Scalars("team/size")
    assert [event.value for event in events] == [2, 2, 4, 4]
    assert Image.open(trained / "curve.png").width > 400


def test_eval_repeats_the_closing_score_and_plays_other_sizes(trained, capsys):
    for size in (4, 7):
        assert run(f"eval --json --episodes 20 --team {size}", trained) == 0
    same, larger = map(json.loads, capsys.readouterr().out.splitlines())
    assert same["return_per_agent"] == RunFolder(trained).rows("scores")[-1]["return_per_agent"]
    assert len(larger["agent_returns"]) == 7


def test_from_and_resume_are_the_same_as_growing_in_the_run(trained, tmp_path, capsys):
    run(f"{TRAIN} --team 4 --steps 1200 --from", trained / "team_2", "--out", tmp_path / "from")
    run(f"{TRAIN} --team 2 --steps 800 --out", tmp_path / "resumed")
    run(f"{TRAIN} --team 2,4 --steps 800,1200 --resume --out", tmp_path / "resumed")
    for name in ("from", "resumed"):
        assert same_weights(tmp_path / name / "team_4", trained / "team_4")
    assert "return per agent" in capsys.readouterr().out


def test_a_users_own_discrete_environment_gets_mappo(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    own = "toys:Signal --team 2,3 --layout toys:layout --env-arg discrete=true"
    assert run(f"check {own}") == 0
    assert run(f"train {own} --steps 800 --set torch_compile_learner=true --out", tmp_path) == 0
    assert run("eval --team 5 --env toys:Signal", tmp_path) == 0
    out = capsys.readouterr().out
    assert "self 2, others 2×2" in out and out.count("No C++ compiler") == 1
    assert RunFolder(tmp_path).read_record().algorithm == "MAPPO"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train ina/boxpushing-v0", "Did you mean 'ina/box_pushing-v0'"),
        (f"{TRAIN} --out RUN", "already holds a run"),
        (f"{TRAIN} --team 2,4 --steps 800,1200 --resume --set gamma=0.5 --out RUN", "gamma="),
        (f"{TRAIN} --team 3,4 --resume --out RUN", "not change those"),
        (f"{TRAIN} --resume", "needs --out"),
        (f"{TRAIN} --team 2,4 --steps 1,2,3", "3 values for 2 team sizes"),
        (f"{TRAIN} --set advice_wieght=1", "Did you mean 'advice_weight'"),
        (f"{TRAIN} --algo team-dqn", "--algo maddpg-ina"),
        ("train ina/pursuit-v0 --team 4,30", "30"),
        ("check toys:Signal --team 2,3", "--layout"),
        (f"{TRAIN} --team 2,100000", "the limit is 4,096"),
        ("eval RUN --team 100000", "the limit is 4,096"),
        (f"{TRAIN} --seed 1e30", f"the limit is {MAX_SEED:,}"),
        ("eval RUN --seed 1e30", f"the limit is {MAX_SEED:,}"),
        (f"{TRAIN} --set replay_buffer_config=5", "replay_buffer_config must be a dict"),
        (f"{TRAIN} --set explore=never", "explore must be true or false"),
        (f"{TRAIN} --set num_env_runners=two", "num_env_runners must be a number"),
        (f"{TRAIN} --from RUN --set fcnet_hiddens=[4,4]", "fcnet_hiddens"),
        ("eval nowhere", "does not exist"),
        ("render RUN --out film.avi", ".gif or .mp4"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(
    command, message, trained, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main([str(trained) if word == "RUN" else word for word in command.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_render_films_whole_episodes(trained, tmp_path):
    import imageio.v2 as imageio

    for name in ("team.gif", "team.mp4"):
        assert (
            run(
                "render --episodes 1 --fps 10 --env-arg max_cycles=6",
                trained,
                "--out",
                tmp_path / name,
            )
            == 0
        )
    assert Image.open(tmp_path / "team.gif").n_frames > 1
    with imageio.get_reader(tmp_path / "team.mp4") as film:
        assert film.count_frames() == 7 + 5


def test_an_export_is_small_and_plays_the_same(trained, tmp_path):
    assert run("export", trained, "--out", tmp_path) == 0
    assert sorted(file.name for file in tmp_path.iterdir()) == ["team.json", "team.safetensors"]
    assert same_weights(tmp_path, trained / "team_4")


def test_values_as_people_type_them():
    assert values.counts(" 2, 4 ,1e3,1.5K,200_000,2m,") == [2, 4, 1000, 1500, 200_000, 2_000_000]
    typed = ["a=1e-3", "a = true", "a=[64, 64]", "a=codes", "a=None", "sharing=none"]
    assert [values.assignment(text)[1] for text in typed] == [
        0.001,
        True,
        [64, 64],
        "codes",
        None,
        "none",
    ]
    words = ["a=yes", "a=No", "a=off", "a='off'"]
    assert [values.assignment(text)[1] for text in words] == [True, False, False, "off"]
    for text in ("200,000", "2.5", "0", "-1", "", "four"):
        with pytest.raises(ArgumentTypeError):
            values.counts(text)


@pytest.mark.parametrize(
    ("mean", "error", "shown"),
    [
        (0.14, 0.0123, "0.140 ± 0.012"),
        (0.07, 0.0049, "0.0700 ± 0.0049"),
        (-4612.34, 35.21, "-4612.3 ± 35.2"),
        (0.07, 1e-18, "0.0700 ± 0.0000"),
        (0, 0, "0.0 ± 0.0"),
    ],
)
def test_digits_follow_the_standard_error(mean, error, shown, capsys):
    row = {"size": 2, "env_steps": 1, "episodes": 9, "newcomer_return": None, "terminated_share": 0}
    Terminal().show_scores([row | {"return_per_agent": mean, "standard_error": error}], 100)
    assert f" {shown} " in capsys.readouterr().out
