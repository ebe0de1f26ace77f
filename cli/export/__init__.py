"""An export as one HTML page. Its Markdown is in `bridge.views.markdown`, where the daemon can reach it."""
