"""The environments under Gymnasium's own wrappers, and under Stable-Baselines3."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from moviepy import VideoFileClip
from stable_baselines3.common.env_checker import check_env

from benchmarks.maze_agent import drive, train
from qd_envs.maze import Layout

IDS = {
    "qd_envs/Arm-v0": {},
    "qd_envs/Maze-v0": {"max_episode_steps": 12},
    "qd_envs/Gauntlet-v0": {"max_episode_steps": 12},
}
SINGLE = [
    partial(wrappers.FrameStackObservation, stack_size=3),
    partial(wrappers.DelayObservation, delay=1),
    partial(wrappers.DtypeObservation, dtype=np.float64),
    partial(wrappers.RescaleObservation, min_obs=np.float32(0), max_obs=np.float32(1)),
    partial(wrappers.RescaleAction, min_action=np.float32(0), max_action=np.float32(5)),
    partial(wrappers.StickyAction, repeat_action_probability=0.5),
    partial(wrappers.ClipReward, min_reward=-1),
    partial(wrappers.TimeAwareObservation, normalize_time=True),
    lambda env: wrappers.GrayscaleObservation(wrappers.AddRenderObservation(env)),
    wrappers.Autoreset,
    wrappers.ClipAction,
    wrappers.FlattenObservation,
    wrappers.NormalizeObservation,
    wrappers.NormalizeReward,
    wrappers.RenderCollection,
    wrappers.TimeAwareObservation,
]
VECTOR = [
    partial(wrappers.vector.RescaleAction, min_action=np.float32(0), max_action=np.float32(5)),
    partial(wrappers.vector.RescaleObservation, min_obs=np.float32(0), max_obs=np.float32(1)),
    partial(wrappers.vector.ClipReward, min_reward=-1),
    wrappers.vector.ClipAction,
    wrappers.vector.DictInfoToList,
    wrappers.vector.FlattenObservation,
    wrappers.vector.NormalizeObservation,
    wrappers.vector.NormalizeReward,
]


def episode(env):
    """Every step's results, under random actions."""
    env.reset(seed=0)
    env.action_space.seed(0)
    steps = []
    while not steps or not np.any(steps[-1][2] | steps[-1][3]):
        steps.append(env.step(env.action_space.sample()))
    return steps


@pytest.mark.filterwarnings("error::UserWarning", "ignore:overflow encountered in cast")
@pytest.mark.parametrize("name", IDS)
def test_an_episode_keeps_its_length_and_scores_under_each_wrapper(name):
    for wrap in SINGLE:
        env = wrappers.RecordEpisodeStatistics(
            wrap(gymnasium.make(name, render_mode="rgb_array", **IDS[name]))
        )
        steps = episode(env)
        assert all(step[0] in env.observation_space for step in steps), wrap
        assert steps[-1][4].keys() == {"objective", "features", "measures", "episode"}
        assert steps[-1][4]["episode"]["l"] == IDS[name].get("max_episode_steps", 1)


@pytest.mark.parametrize("name", IDS)
def test_each_vector_wrapper_gives_what_it_gives_over_sync(name):
    for wrap in VECTOR:
        native, sync = (
            episode(wrap(gymnasium.make_vec(name, 3, mode, **IDS[name]))) for mode in (None, "sync")
        )
        np.testing.assert_equal(native, sync)
    counted = wrappers.vector.RecordEpisodeStatistics(gymnasium.make_vec(name, 3, **IDS[name]))
    steps = episode(counted)
    np.testing.assert_allclose(steps[-1][4]["episode"]["r"], sum(step[1] for step in steps))


@pytest.mark.parametrize("name", IDS)
@pytest.mark.parametrize("vector", [False, True])
def test_a_video_shows_the_episode(name, vector, tmp_path):
    make = partial(gymnasium.make_vec, num_envs=1) if vector else gymnasium.make
    record = wrappers.vector.RecordVideo if vector else wrappers.RecordVideo
    env = record(make(name, render_mode="rgb_array", **IDS[name]), str(tmp_path / "videos"))
    steps = episode(env)
    collector = gymnasium.make(name, render_mode="rgb_array_list", **IDS[name])
    episode(collector)
    expected = collector.render()
    env.close()
    (path,) = (tmp_path / "videos").glob("*.mp4")
    with VideoFileClip(path) as video:
        frames = list(video.iter_frames())
    assert len(frames) in (len(steps), len(steps) + 1)  # MoviePy may round the last frame away.
    for frame, drawn in zip(frames, expected, strict=False):
        assert np.abs(frame.astype(int) - drawn).mean() < 4
    assert np.all(np.array(expected[0].shape[:2]) % 2 == 0)  # Most players refuse H.264 with an odd side.


def test_a_stable_baselines3_agent_learns_to_reach_a_target():
    options = {"layout": Layout([], start=(0.3, 0.3, 0), target=(0.5, 0.7, 0.1)), "max_episode_steps": 60}
    for name in IDS:
        check_env(gymnasium.make(name))
    agent = train(0, seed=0, **options)
    assert not drive(agent, **options)[0]
    assert any(drive(agent.learn(8192, reset_num_timesteps=False), **options)[0] for _ in range(5))
