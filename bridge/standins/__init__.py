"""Scripted stand-ins for Codex and Claude Code. They speak the real protocols and call no model.

`script` says what an agent does, `codex.write_shim` puts a stand-in `codex` into a directory, and
`claude.StandinClaude` is the MCP client. The contract tests hold the stand-in Codex to the real one.
"""
