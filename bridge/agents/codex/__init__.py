"""The adapter for Codex: its app-server process and JSON-RPC link."""
