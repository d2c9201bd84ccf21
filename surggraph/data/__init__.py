"""Recordings, forecasts, readers, splits and the simulator. This package imports without torch."""
