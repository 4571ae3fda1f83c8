"""Which parents the frontier emitter breeds from, and how."""

import numpy as np
import pytest
from ribs.archives import CVTArchive, GridArchive, ProximityArchive

from ribs_qdhf import FrontierEmitter, LearnedMeasureArchive, MultiMeasureArchive, PCAMeasure


def grid(cells=2, solution_dim=1):
    return GridArchive(solution_dim=solution_dim, dims=(cells,), ranges=[(0, cells)])


def emitter_of(*members, **options):
    """By default its children are copies."""
    defaults = {"explore": 10**9, "mutate": lambda parents, sigma, rng: parents, "batch_size": 20_000}
    return FrontierEmitter(
        MultiMeasureArchive({str(at): member for at, member in enumerate(members or (grid(), grid()))}),
        sigma=1,
        initial_solutions=np.zeros((1, members[0].solution_dim if members else 1)),
        seed=0,
        **defaults | options,
    )


def tell_cells(emitter, cells, objective):
    """Each solution is its cell's number, in both members."""
    cells = np.array(cells, float)[:, None]
    emitter.tell(cells, objective, np.hstack([cells, cells]) + 0.5, {})


def test_parents_are_drawn_by_rarity_and_objective_whatever_its_scale():
    in_guide, in_other = np.exp(-3) * 100 / 4, np.exp(-2) * (100 / 4) ** 0.7
    expected = 0.45 * in_guide / (1 + in_guide) + 0.55 * in_other / (1 + in_other)
    for worst in (-7, -7000):
        tell_cells(emitter := emitter_of(), [0] * 97 + [1], [0] * 97 + [worst])
        assert emitter.ask().mean() == pytest.approx(expected, abs=0.015)


def test_a_parent_whose_children_find_new_cells_is_drawn_more():
    emitter = emitter_of(grid(500), grid(500), batch_size=400)
    tell_cells(emitter, [0, 1, 2], [0, 0, 0])
    parents = emitter.ask()[:, 0]
    # The children of 1 each find a cell of their own. All others fall into 2.
    tell_cells(emitter, np.where(parents == 1, 3 + np.arange(400), 2), np.zeros(400))
    emitter.batch_size = 200_000
    counts = np.bincount(emitter.ask()[:, 0].astype(int))
    assert counts[1] > 20 * max(counts[0], 1)


def test_steps_shrink_as_it_turns_to_refining():
    emitter = emitter_of(explore=5, refine=lambda parents, sigma, rng: parents + sigma)
    small = []
    for _ in range(12):
        tell_cells(emitter, [0], [0])
        steps = emitter.ask()
        small.append(np.mean((steps > 0) & (steps < 1)))
    assert small[0] < 0.25 < small[4] < 0.6 < small[-1]
    assert set(steps.ravel()) == {0, 0.12, 0.6, 3, 12}


@pytest.mark.parametrize("crossover", [False, True])
def test_crossover_mixes_two_parents_or_lies_on_their_line(crossover):
    emitter = emitter_of(grid(2, 3), grid(2, 3), crossover=crossover)
    emitter.tell([[0, 0, 0], [2, 4, 0]], [0, 0], [[0.5, 0.5], [1.5, 1.5]], {})
    x, y, absent = emitter.ask().T
    mixed, on_line = np.isin(x, (0, 2)) & np.isin(y, (0, 4)), np.isclose(y, 2 * x)
    assert (mixed | on_line).all()
    assert not absent.any()
    assert (~mixed).any() == (~on_line).any() == crossover


def test_a_learned_guides_counts_follow_its_cells():
    guide = LearnedMeasureArchive(solution_dim=1, feature_dim=1, dims=(10,))
    emitter = emitter_of(guide, grid(1))
    places = np.r_[np.linspace(0, 1, 40), np.zeros(100_000)][:, None]  # One end is crowded.
    guide.remeasure(PCAMeasure(1).fit(places[:40]), places[:40])
    guide.add(places[:40], np.zeros(40), features=places[:40])
    measures = np.hstack([guide.encode(places), 0 * places])
    emitter.tell(places, np.zeros(len(places)), measures, {}, features=places)

    def crowded_cell():
        state = emitter.state_dict()
        return state["cells"][state["visits"][state["cells"] < 10].argmax()]

    assert crowded_cell() in (0, 9)
    guide.add([[0]], [0], features=[[-1]])  # The bounds double, which puts 0 in the middle.
    assert crowded_cell() in (4, 5)
    guided = emitter.ask()[:8000]
    assert len(np.unique(guided)) == len(np.unique(guide.index_of(guide.encode(guided)))) >= 4


def test_members_that_it_cannot_count_in_are_refused():
    learned = LearnedMeasureArchive(solution_dim=1, feature_dim=1, dims=(2,))
    unbounded = ProximityArchive(solution_dim=1, measure_dim=1, k_neighbors=1, novelty_threshold=1)
    for members, message in [
        ([grid()], "at least two members"),
        ([grid(), learned], "must come first"),
        ([grid(), unbounded], "a grid or a CVT"),
    ]:
        with pytest.raises(ValueError, match=message):
            emitter_of(*members)
    cvt = CVTArchive(solution_dim=1, centroids=np.array([[0.5], [1.5]]), ranges=[(0, 2)])
    tell_cells(emitter := emitter_of(cvt, grid()), [0, 1], [0, 0])
    assert emitter.ask().mean() == pytest.approx(0.5, abs=0.02)
