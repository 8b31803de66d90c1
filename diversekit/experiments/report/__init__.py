"""From a run's folder to tables, files and a page."""

from .report import FORMATS, Report

__all__ = ["FORMATS", "Report"]
