"""Uses the corridor and its brittle policy."""

from tests.training.conftest import brittle, corridor  # noqa: F401
