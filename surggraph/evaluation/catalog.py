"""What each metric measures, its unit, and which direction is better."""

import re
from typing import NamedTuple


class MetricInfo(NamedTuple):
    unit: str
    sign: int
    """1 if higher is better, -1 if lower is, and 0 if neither is."""
    decimals: int
    description: str


# The keys are regular expressions for the whole name.
_METRICS = {
    "m?AP": MetricInfo("%", 1, 1, "Average precision of the forecast that a label is on."),
    "onset m?AP": MetricInfo("%", 1, 1, "Average precision over the steps at which the label is off."),
    "accuracy": MetricInfo("%", 1, 1, "Steps at which a probability over one half agrees with the label."),
    "balanced accuracy": MetricInfo("%", 1, 1, "The mean of sensitivity and specificity."),
    "calibration error": MetricInfo("%", -1, 1, "The mean gap between forecast probability and observed frequency."),
    "next-step accuracy": MetricInfo("%", 1, 1, "Steps at which the most probable next stage was the true one."),
    "remaining-time error": MetricInfo("min", -1, 2, "The mean absolute error of the time until the end."),
    "interval coverage": MetricInfo("%", 0, 1, "Steps at which the 80% interval held the true remaining time."),
    "interval width": MetricInfo("min", 0, 1, "The mean width of the 80% interval of the remaining time."),
    "wMAE": MetricInfo("min", -1, 2, "The error of the time to an event: the mean of inMAE and outMAE."),
    "inMAE": MetricInfo("min", -1, 2, "The error of the time to an event that is within the horizon."),
    "outMAE": MetricInfo("min", -1, 2, "The error of the time to an event that is beyond the horizon."),
    "eMAE": MetricInfo("min", -1, 2, "The error of the time to an event within a tenth of the horizon."),
    "frame accuracy": MetricInfo("%", 1, 1, "Steps at which the most probable class was the true one."),
    "precision": MetricInfo("%", 1, 1, "Of the steps given to a class, those that belong to it."),
    "recall": MetricInfo("%", 1, 1, "Of the steps that belong to a class, those given to it."),
    "F1": MetricInfo("%", 1, 1, "The harmonic mean of precision and recall."),
    "Jaccard": MetricInfo("%", 1, 1, "The intersection over union of a class's true and predicted steps."),
    "edit": MetricInfo("%", 1, 1, "The similarity of the true and predicted orders of segments."),
    r"F1@\d+": MetricInfo("%", 1, 1, "F1 of the segments that overlap a true one by at least this percentage."),
    "changes": MetricInfo("", 0, 1, "The median number of changes of class in an operation."),
    "direction >.*": MetricInfo("%", 1, 1, "Moves over this fraction of the frame, forecast in the right quadrant."),
    "mean error": MetricInfo("frame", -1, 4, "The distance between true and forecast centres, over all horizons."),
    "final error": MetricInfo("frame", -1, 4, "The distance between true and forecast centres at the horizon."),
    "in 90% region": MetricInfo("%", 0, 1, "True centres inside the forecast's 90% region."),
    "events": MetricInfo("", 0, 0, "The number of violations of the rule."),
    "warned %": MetricInfo("%", 1, 1, "Violations with a warning in the 30 s up to their start."),
    "before it starts %": MetricInfo("%", 1, 1, "Violations with a warning before their first step."),
    "median lead s": MetricInfo("s", 1, 1, "The median time from a warning to its violation."),
    "false alarms/h": MetricInfo("", -1, 1, "Warnings per hour that no violation followed within 30 s."),
    "warnings where met": MetricInfo("", -1, 0, "Warnings in operations that met the rule's requirement."),
}


def describe_metric(metric: str) -> MetricInfo:
    """Return the unit, direction, printed precision and meaning of a metric in `scores` or `per_class`."""
    name = metric.removeprefix("pooled ")
    matches = (info for pattern, info in _METRICS.items() if re.fullmatch(pattern, name))
    info = next(matches, MetricInfo("", 0, 2, ""))
    return info if name == metric else info._replace(description=f"{info.description} Operations are joined first.")
