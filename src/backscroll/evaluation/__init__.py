"""Scoring search against questions whose answers are known."""
