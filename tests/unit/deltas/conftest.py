from tests.unit.declaration.conftest import project  # noqa: F401
