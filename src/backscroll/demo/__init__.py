"""`demo`: the real pipeline, run on a fictional company's channels and documents."""

from backscroll.demo.tour import QUESTIONS, Sample, ask, indexed_sample

__all__ = ["QUESTIONS", "Sample", "ask", "indexed_sample"]
