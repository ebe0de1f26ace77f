"""The adapter for Codex. Each agent of this kind has an app-server process of its own, and a JSON-RPC link to it.

`adapter` keeps a `server` running and a `connection` to it open. Live frames reach the core through `intake`, and
what was missed through `reconciler`, `threads` and `history`; both end in `observe`. The pair's Codex, whose server the
person's terminal shares, is in `member`. A task's own session is in `session`.
"""
