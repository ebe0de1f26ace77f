"""Looking after pairs: starting and stopping, the doctor, restarts, the watchdog and `abg init`."""
