"""Figures from runs: as data, and as a page."""

from toolfarm.evaluation.report.page import render_page
from toolfarm.evaluation.report.results import read_results
from toolfarm.evaluation.report.summary import Comparison, Summary, compare, summarize, summarize_all

__all__ = ["Comparison", "Summary", "compare", "read_results", "render_page", "summarize", "summarize_all"]
