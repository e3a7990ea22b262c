"""The one judge: whole episodes played against tables, initial rows and rules alone.

judge = Judge(traces)  # once: it finds the ids and times that the service made up
verdict = judge.play(model, rows)  # for each hypothesis; `episodes=[0, 3]` plays only those
verdict.score, verdict.wrong[0].difference
"""

from toolfarm.synth.learn.judge.equivalence import Difference
from toolfarm.synth.learn.judge.playing import Judge, run_call
from toolfarm.synth.learn.judge.verdict import Played, Rows, Verdict, description_length

__all__ = ["Difference", "Judge", "Played", "Rows", "Verdict", "description_length", "run_call"]
