"""Suppression of the log and the warnings during the many analyses of a study."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rnacov._core.errors import RnacovWarning
from rnacov._core.log import logger

# Warning filters belong to the process, so the first thread sets them and the last restores them.
_lock = threading.Lock()
_restore = ExitStack()
_active_count = 0


@contextmanager
def suppress_messages() -> Iterator[None]:
    """Suppress rnacov's own log and warnings."""
    global _active_count
    with _lock:
        if _active_count == 0:
            _restore.enter_context(warnings.catch_warnings(action="ignore", category=RnacovWarning))
            logger.addFilter(_reject_record)
            _restore.callback(logger.removeFilter, _reject_record)
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if _active_count == 0:
                _restore.close()


def _reject_record(record: logging.LogRecord) -> bool:
    return False
