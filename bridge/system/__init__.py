"""The machine: processes, their environment, finding programs, and reaching a daemon."""
