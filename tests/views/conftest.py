from tests.core.conftest import pair  # noqa: F401 (the views are read from the log of the core's own driver)
