"""Trains Stable-Baselines3's PPO in the maze, and counts the agents that reach the target.

python -m benchmarks.maze_agent [--seeds 3] [--steps 200000] [--picture FILE]
"""

import argparse
from functools import partial
from itertools import product

import gymnasium
import numpy as np
from gymnasium.wrappers import RescaleObservation, TransformAction
from PIL import Image
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.markdown import print_markdown


def make_maze(**options):
    """The robot drives forwards, as it can't see behind it, and its readings are scaled to ±1."""
    env = gymnasium.make(
        "qd_envs:qd_envs/Maze-v0", objective="target", minus_one_out_of_range=False, **options
    )
    env = RescaleObservation(env, np.float32(-1), np.float32(1))
    return TransformAction(env, lambda action: (action + 1) / 2, None)


class Curious(gymnasium.Wrapper):
    """Pays for each square that is new to the episode, and for the target. A crash ends the episode."""

    def reset(self, **options):
        self.visited = set()
        return super().reset(**options)

    def step(self, action):
        observation, _, terminated, truncated, info = super().step(action)
        square = tuple((self.unwrapped.simulator.positions()[0] // 0.1).tolist())
        reward = (square not in self.visited) + 50.0 * terminated
        self.visited.add(square)
        return observation, reward, terminated or max(observation[-2:]) > 0, truncated, info


def train(steps, seed, curious=False, **options):
    envs = make_vec_env(partial(make_maze, **options), 32, wrapper_class=Curious if curious else None)
    settings = {"n_steps": 64, "batch_size": 256, "n_epochs": 4, "learning_rate": 1e-3}
    agent = PPO(
        "MlpPolicy",
        VecNormalize(envs, norm_obs=False),
        policy_kwargs={"log_std_init": -1.0},
        seed=seed,
        device="cpu",
        **settings,
    )
    return agent.learn(steps)


def drive(agent, **options):
    """Whether the agent's most likely actions reach the target, and a picture of its path."""
    env = make_maze(render_mode="rgb_array", **options)
    observation, info = env.reset(seed=0)
    while not info:
        observation, _, reached, _, info = env.step(agent.predict(observation, deterministic=True)[0])
    return reached, env.render()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--picture", help="Where to draw the first seed's paths.")
    given, rows, pictures = parser.parse_args(), [], []
    for layout, curious in product(["pointmaze", "standard"], [False, True]):
        options = {"layout": layout, "max_episode_steps": 500}
        drives = [
            drive(train(given.steps, seed, curious, **options), **options) for seed in range(given.seeds)
        ]
        reached = sum(reached for reached, _ in drives)
        rows.append([layout, "`Curious`" if curious else "`target`", f"{reached} of {given.seeds}"])
        pictures.append(drives[0][1])
    print_markdown(["Layout", "Reward", "Agents that reach the target"], rows)
    if given.picture:
        Image.fromarray(np.hstack(pictures)).reduce(2).quantize(32).save(given.picture)


if __name__ == "__main__":
    main()
