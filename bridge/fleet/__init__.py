"""Work on other machines: a server over SSH, and workers behind a hub."""
