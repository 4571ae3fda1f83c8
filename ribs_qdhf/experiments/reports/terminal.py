"""Scores on the terminal."""

from rich.console import Console
from rich.table import Table

from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.scoring import flatten, score_title


def print_scores(run: Run, console: Console) -> None:
    """Prints a finished run's scores, and the advice."""
    table = Table(box=None, show_header=False)
    table.add_column()
    table.add_column(justify="right")
    for name, value in flatten(run.scores()).items():
        table.add_row(score_title(name), f"{value:,}" if isinstance(value, int) else f"{value:,.2f}")
    console.print(table)
    if (learning := run.search.learning) and "answers" in run.parts.used:
        if learning.judgments_given:
            console.print(
                f"Used {run.given_answers_used:,} of the {learning.judgments_given:,} given answers."
            )
        if len(learning.judgments.decided()) == 0:
            console.print(
                "There were no answers to learn from, so the measures come from the features alone."
            )
        elif not run.advice:
            console.print("There are too few answers yet to say how good the measure is.")
    if run.advice:
        console.print(str(run.advice), soft_wrap=False)
