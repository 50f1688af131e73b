import signal

from sacpp import _core


def pytest_configure():
    """A background job starts with SIGINT ignored, and the Ctrl-C tests would then never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_report_header():
    return f"sacpp build: {_core.variant}"


def pytest_collection_modifyitems(items):
    """The tests that compile go first, so that parallel runs end together."""
    items.sort(key=lambda item: item.path.name not in ("test_cpp.py", "test_embedding.py"))
