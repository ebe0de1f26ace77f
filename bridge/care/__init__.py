"""Looking after pairs: restarts, upgrades, the watchdog, text logs and removal."""
