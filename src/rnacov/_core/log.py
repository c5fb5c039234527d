"""The logger and progress bars. Silence both with `logging.getLogger("rnacov").setLevel("WARNING")`."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class _ConsoleHandler(logging.Handler):
    """Print each record, unless the application has configured logging itself."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.getLogger().handlers:
            print(self.format(record), file=sys.stderr)


logger = logging.getLogger("rnacov")
logger.addHandler(_ConsoleHandler())
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


def create_progress_bar(items: Iterable[Any] | None = None, **options: Any) -> Any:
    """Return a bar over `items` that appears after one second, and is cleared when it closes."""
    is_quiet = not logger.isEnabledFor(logging.INFO)
    return tqdm(items, leave=False, mininterval=0.5, delay=1, disable=is_quiet, **options)
