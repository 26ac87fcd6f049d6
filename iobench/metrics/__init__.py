"""Live Prometheus metrics, for `--metrics`. docs/metrics.md lists them."""
