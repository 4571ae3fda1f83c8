"""Times the gauntlet against jitted Kheperax, and each treatment against MAP-Elites.

python benchmarks/gauntlet_speed.py [kheperax] [treatments]     (needs the `kheperax` extra)
"""

import argparse
import time

import jax.numpy as jnp
import numpy as np
from gauntlet_study import TREATMENTS
from kheperax.simu.geoms import Pos, Segment
from kheperax.simu.maze import Maze
from maze_speed import KEY, kheperax_scorer, paper_config, seconds

import qd_envs
from qd_envs.gauntlet import rules
from qd_envs.robot.mlp import initial_weights
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings


def same_world(task):
    """Kheperax with the gauntlet's walls, robot size and lasers, scaled into its unit square."""
    course, scale = task.course, 1 / task.course.width
    config = paper_config(lasers=6, steps=task.world.ticks)
    inside = [Segment(Pos(x1, y1), Pos(x2, y2)) for x1, y1, x2, y2 in course.walls[4:] * scale]
    config.maze = Maze.create(inside, limits=((0.0, 0.0), (1.0, course.height * scale)))
    config.action_scale = rules.MAX_SPEED * scale
    config.robot = config.robot.replace(
        posture=config.robot.posture.replace(x=course.start[0] * scale, y=course.start[1] * scale),
        radius=rules.RADIUS * scale,
        laser_angles=jnp.radians(jnp.array(rules.RANGEFINDER_DEGREES)),
        laser_ranges=rules.SENSOR_RANGE * scale,
    )
    return config


def kheperax():
    print("| Controller | Batch | Steps a second | Kheperax's | Ratio |")
    score, to_parameters = kheperax_scorer(same_world(qd_envs.make_task("gauntlet")))
    for count in (1, 64, 1024):
        theirs = to_parameters(initial_weights((8, 8, 2), count, 0))
        their_rate = count * qd_envs.make_task("gauntlet").world.ticks / seconds(lambda: score(theirs, KEY))  # noqa: B023
        for controller in ("neat", "mlp"):
            task = qd_envs.make_task("gauntlet", controller=controller)
            # Evolved robots roam the whole maze, which is slower than circling at the start.
            run = Run(task, Settings.for_task(task, method="ns", iterations=1000)).finish()
            solutions = run.archive.sample_elites(count)["solution"]
            steps = sum(len(path) - 1 for path in task.paths(solutions))
            rate = steps / seconds(lambda: task.evaluate(solutions).objective)  # noqa: B023
            print(
                f"| {controller} | {count:,} | {rate:,.0f} | {their_rate:,.0f} | {rate / their_rate:,.0f}× |"
            )


def treatments():
    """Takes turns in short stretches, so that other load falls on all alike."""
    task = qd_envs.make_task("gauntlet")
    runs = {
        name: Run(task, Settings.for_task(task, method=method, measures=measure))
        for name, (method, measure, _) in TREATMENTS.items()
    }
    times = {name: [] for name in runs}
    for _ in range(20):
        for name, run in runs.items():
            start = time.perf_counter()
            for _ in range(156):
                run.step()
            times[name].append(time.perf_counter() - start)
    print("| Treatment | µs an evaluation | Time over endpoint MAP-Elites' |")
    for name, own in times.items():
        ratio = np.median(np.divide(own, times["map-elites-endpoint"]))
        print(f"| {name} | {np.median(own) / 156 / 64 * 1e6:.1f} | {ratio:.2f} |")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (kheperax, treatments)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="|".join(sections), default=list(sections))
    for chosen in parser.parse_args().sections:
        sections[chosen]()
