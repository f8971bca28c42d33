//! Renders and installs the chart.
