"""Types and framing for everything that crosses a process boundary or reaches the log. No I/O."""

__version__ = "0.4.0"
