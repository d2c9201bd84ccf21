"""Graph drawings, plots, video overlays and review pages."""

from surggraph.viz.flow_chart import draw_workflow
from surggraph.viz.overlay import write_overlay
from surggraph.viz.plots import draw_graph, plot_events, plot_motion
from surggraph.viz.render import render_video
from surggraph.viz.report import write_run_report
from surggraph.viz.review import write_review
from surggraph.viz.score_plots import (
    plot_calibration,
    plot_confusion,
    plot_learning_curve,
    plot_scores,
    plot_warning_curve,
    write_plots,
)
from surggraph.viz.timeline import plot_timeline
from surggraph.viz.workflow_plots import plot_remaining_time, plot_ribbons

__all__ = [
    "draw_graph",
    "draw_workflow",
    "plot_calibration",
    "plot_confusion",
    "plot_events",
    "plot_learning_curve",
    "plot_motion",
    "plot_remaining_time",
    "plot_ribbons",
    "plot_scores",
    "plot_timeline",
    "plot_warning_curve",
    "render_video",
    "write_overlay",
    "write_plots",
    "write_review",
    "write_run_report",
]
