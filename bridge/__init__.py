"""The pure core, and around it the daemon and one adapter per agent."""
