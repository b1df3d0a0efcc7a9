"""Finished results in; figures and one self-contained HTML file out."""

from cytorule.report.page import figures, html, notebook_html

__all__ = ["figures", "html", "notebook_html"]
